#include <tfkeep/tensor_files.h>

#include <fmt/core.h>
#include <tfkeep/bundle_writer.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/trace.h>

#include <algorithm>

#include "base/file.h"
#include "base/output_file.h"
#include "base/tensor_scan.h"
#include "base/text.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"
#include "tensor_bundle/bundle_commit.h"
#include "tensor_bundle/checkpoint_files.h"
#include "tensor_bundle/saved_model.h"
#include "train/array_files.h"
#include "train/computed_source.h"
#include "train/stand_ins.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view safetensors_suffix = ".safetensors";

Path index_of_set(const Path& path) {
  return path.native() + std::string(safetensors_index_suffix);
}

/// The index of the set that `path` is a shard of, if there is one beside it.
std::optional<Path> set_holding(const Path& path) {
  const std::string stem = path.stem();
  constexpr std::size_t numbers_size = std::string_view("-00001-of-00002").size();
  if (stem.size() < numbers_size || stem.substr(stem.size() - 9, 4) != "-of-") return std::nullopt;
  Path index = index_of_set(path.parent_path() / (stem.substr(0, stem.size() - numbers_size) +
                                                  path.extension().native()));
  if (!is_file(index)) return std::nullopt;
  const std::vector<std::string> shards = safetensors_shards_in(index);
  if (std::ranges::find(shards, path.filename().native()) == shards.end()) return std::nullopt;
  return index;
}

/// Null unless `path` is safetensors or NumPy's.
std::unique_ptr<TensorSource> open_array_file(const Path& path) {
  if (!is_file(path))
    return is_file(index_of_set(path)) ? open_safetensors_set(index_of_set(path)) : nullptr;
  // A bundle's data may start with any bytes.
  if (parse_data_file_name(path.filename())) return nullptr;
  std::string head(16, '\0');
  head.resize(file_system().open(path)->read_at(0, std::as_writable_bytes(std::span(head))));
  if (starts_like_numpy(head)) return open_numpy(path);
  if (path.native().ends_with(safetensors_index_suffix)) return open_safetensors_set(path);
  if (starts_like_safetensors(head)) {
    const auto index = set_holding(path);
    return index ? open_safetensors_set(*index) : open_safetensors(path);
  }
  if (head.starts_with("version https://")) {
    throw Error(ErrorCode::WrongKind, Location{path},
                "this is a Git LFS pointer, not the file itself", "run `git lfs pull`");
  }
  if (head.starts_with("\x89HDF")) {
    throw Error(ErrorCode::WrongKind, Location{path},
                "this is an HDF5 file, which tfkeep does not read",
                "load it in Keras, and save it with tf.train.Checkpoint");
  }
  return nullptr;
}

std::vector<TensorGroup> safetensors_shards(const TensorSource& source,
                                            const TensorFileOptions& options) {
  if (options.max_shard_size == 0)
    return split_evenly(group_of(source.tensors()), options.shard_count);
  std::vector<TensorGroup> groups(1);
  std::uint64_t size = 0;
  for (const TensorInfo& tensor : source.tensors()) {
    size += tensor.bytes;
    if (size > options.max_shard_size && !groups.back().empty()) {
      groups.emplace_back();
      size = tensor.bytes;
    }
    groups.back().push_back(&tensor);
  }
  return groups;
}

void refuse_other_formats(const Path& path) {
  for (const char* suffix : {".npy", ".h5", ".hdf5", ".keras", ".pb", ".pt", ".pth", ".onnx",
                             ".gguf", ".tflite", ".json", ".index"}) {
    if (path.extension() != suffix) continue;
    throw Error(
        ErrorCode::InvalidArgument, Location{path},
        fmt::format("tfkeep does not write {} files", suffix),
        "end the name in .safetensors or .npz, or give a bundle's prefix such as folder/model");
  }
}

}  // namespace

std::vector<Path> array_files_in(const Path& folder) {
  std::vector<Path> files;
  for (const std::string& name : file_system().list(folder)) {
    const Path path = folder / name;
    const bool single =
        name.ends_with(".npz") || (name.ends_with(safetensors_suffix) && !set_holding(path));
    if (single || name.ends_with(index_of_set(safetensors_suffix).native())) files.push_back(path);
  }
  return files;
}

std::shared_ptr<const TensorSource> open_tensors(const Path& path) {
  if (path == "-" || file_system().status(path).kind == FileKind::Other) {
    throw Error(ErrorCode::InvalidArgument, Location{path},
                "a checkpoint cannot be read from a pipe", "name its file");
  }
  if (is_file(path.native() + ".index")) return load_checkpoint(path);
  Path file = path;
  if (is_folder(path) && !is_file(path / "checkpoint") && !is_file(path / "saved_model.pb") &&
      checkpoints_in(path).empty()) {
    const std::vector<Path> files = array_files_in(path);
    if (files.size() > 1) {
      throw Error(ErrorCode::InvalidArgument, Location{path},
                  "this folder holds " + counted(files.size(), "checkpoint"),
                  "name one, such as " + files.front().native());
    }
    if (!files.empty()) file = files.front();
  }
  if (auto arrays = open_array_file(file)) return without_stand_ins(std::move(arrays));
  return load_checkpoint(file);
}

Verification verify_tensors(const Path& path, const Progress& progress) {
  Verification result;
  try {
    check_saved_program(path);
    result.source = open_tensors(path);
    result.damage = result.source->verify(progress);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Corrupt && error.code() != ErrorCode::Truncated) throw;
    result.damage.push_back({"", error});
  }
  return result;
}

std::vector<std::string> save_tensors(const std::shared_ptr<const TensorSource>& source,
                                      const Path& path, const TensorFileOptions& options) {
  const TraceSpan span("tfkeep save_tensors");
  refuse_other_formats(path);
  if (options.replace) require_no_input_lost(*source, path);
  const bool npz = path.extension() == ".npz";
  const bool safetensors = path.extension() == safetensors_suffix;
  if (npz && (options.shard_count != 1 || options.max_shard_size != 0)) {
    throw Error(ErrorCode::InvalidArgument, Location{path}, "an .npz file cannot be sharded",
                "write safetensors or a bundle");
  }
  std::vector<std::string> notes;
  const auto holds = [&](DType dtype) {
    return npz ? npy_descr(dtype).has_value() : safetensors_dtype_name(dtype).has_value();
  };
  const auto fitted = npz || safetensors ? with_stand_ins(source, holds, notes) : source;

  if (!npz && !safetensors) {
    if (options.dry_run) check_bundle_destination(path, options.replace);
    // The writer checks this too, but only once it has written everything.
    require_saved_model_still_loads(path, source->tensors());
  }
  if (options.dry_run && !options.replace && (is_file(path) || is_file(index_of_set(path))))
    throw refusal_to_replace(path);

  if (options.dry_run) {
    TensorScan scan = TensorScan::of_all(*fitted);
    scan.progress = options.progress;
    scan.run();
  } else if (npz) {
    write_npz(*fitted, path, options.replace, options.progress);
  } else if (safetensors) {
    write_safetensors(*fitted, safetensors_shards(*fitted, options), path, options.replace,
                      options.progress);
  } else {
    SaveOptions bundle;
    bundle.shard_count = options.shard_count;
    bundle.progress = options.progress;
    bundle.bundle.replace = options.replace;
    bundle.bundle.max_shard_size = options.max_shard_size;
    save_checkpoint(path, *fitted, bundle);
  }
  return notes;
}

}  // namespace tfkeep
