#include <tfkeep/tensor_files.h>

#include <fmt/core.h>
#include <tfkeep/bundle_writer.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/trace.h>

#include <algorithm>

#include "base/tensor/tensor_scan.h"
#include "base/text.h"
#include "base/threads/look.h"
#include "checkpoints/open/computed_source.h"
#include "checkpoints/open/dtype_encoding.h"
#include "checkpoints/open/joined_source.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/npz.h"
#include "formats/arrays/safetensors.h"
#include "formats/arrays/shard_files.h"
#include "formats/file_formats.h"
#include "formats/resolver/tensor_sets.h"
#include "storage/output_file.h"
#include "storage/shard_names.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/bundle_commit.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/bundle/saved_model.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

constexpr std::string_view safetensors_suffix = ".safetensors";

Path index_of_set(const Path& path) {
  return path.native() + std::string(formats::safetensors_index_suffix);
}

PresentTensors open_set_at(const Path& index) {
  PresentTensors opened;
  opened.source = formats::open_safetensors_set(index, opened.missing);
  return opened;
}

std::shared_ptr<const TensorSource> open_npz_set(const std::vector<Path>& files) {
  std::vector<std::unique_ptr<TensorSource>> shards;
  shards.reserve(files.size());
  for (const Path& file : files) shards.push_back(formats::open_numpy(file));
  return join(std::move(shards));
}

/// Without a source unless `path` is safetensors or NumPy's.
PresentTensors open_array_file(const Path& path) {
  formats::FormatKind kind = formats::FormatKind::Safetensors;
  if (storage::is_file(path)) {
    // A bundle's data may start with any bytes.
    if (tensor_bundle::parse_data_file_name(path.filename())) return {};
    if (formats::is_index_name(path.filename().native())) return open_set_at(path);
    kind = formats::format_of(storage::open_file(path)).kind;
    if (kind == formats::FormatKind::Npy) return {formats::open_numpy(path)};
    if (kind != formats::FormatKind::Safetensors && kind != formats::FormatKind::Npz) return {};
    if (const auto index =
            kind == formats::FormatKind::Npz ? std::nullopt : formats::index_listing(path))
      return open_set_at(*index);
  } else if (storage::is_file(index_of_set(path))) {
    return open_set_at(index_of_set(path));
  } else if (path.extension() != safetensors_suffix ||
             storage::ShardName::parse(path.filename().native())) {
    return {};
  }
  const std::vector<Path> shards = formats::shards_named_like(path);
  if (shards.empty()) return {};
  PresentTensors opened{kind == formats::FormatKind::Npz ? open_npz_set(shards)
                                                         : formats::open_safetensors(shards)};
  if (const std::optional<Error> fault = storage::fault_in_sets(shards);
      fault && formats::tensor_shard(shards[0])) {
    if (fault->code() != ErrorCode::NotFound)
      throw Error(fault->code(), Location{fault->path()}, fault->cause(), "name one of the shards");
    opened.missing.emplace(ErrorCode::Truncated, Location{fault->path()}, fault->cause(),
                           shards.size() == 1
                               ? "copy the others, or rename the one here if it is whole"
                               : formats::checkpoint_remedy);
  }
  return opened;
}

PresentTensors open_any_format(const Path& path) {
  if (storage::is_file(path.native() + ".index")) return {load_checkpoint(path)};
  Path file = path;
  if (storage::is_folder(path) && !storage::is_file(path / "checkpoint") &&
      !storage::is_file(path / "saved_model.pb") && checkpoints_in(path).empty()) {
    const std::vector<Path> files = formats::array_checkpoints_in(path);
    if (files.size() > 1) {
      throw Error(ErrorCode::InvalidArgument, Location{path},
                  "this folder holds " + counted(files.size(), "checkpoint"),
                  "name one, such as " + files.front().native());
    }
    if (!files.empty()) file = files.front();
  }
  PresentTensors arrays = open_array_file(file);
  if (!arrays.source) return {load_checkpoint(file)};
  return {decode_missing_dtypes(std::move(arrays.source)), std::move(arrays.missing)};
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
  constexpr const char* remedy =
      "end the name in .safetensors or .npz, or give a bundle's prefix such as folder/model";
  if (path.extension() == ".index" || path.extension() == ".pb") {
    throw Error(ErrorCode::InvalidArgument, Location{path},
                "this names one of the files of a checkpoint or a SavedModel", remedy);
  }
  if (path.extension() != safetensors_suffix && path.extension() != ".npz")
    formats::require_name_fits(path, formats::FormatKind::Unknown, remedy);
}

}  // namespace

PresentTensors open_present_tensors(const Path& path) {
  const Look look;
  if (path == "-" || storage::status_of(path).kind == storage::FileKind::Other) {
    throw Error(ErrorCode::InvalidArgument, Location{path},
                "a checkpoint cannot be read from a pipe", "name its file");
  }
  try {
    return open_any_format(path);
  } catch (const Error& error) {
    // What is no checkpoint, or seems a damaged one, may be of a format that has a name.
    const ErrorCode code = error.code();
    if (code == ErrorCode::Io || code == ErrorCode::Interrupted ||
        code == ErrorCode::InvalidArgument)
      throw;
    try {
      formats::refuse_foreign(error.path());
    } catch (const Error& foreign) {
      // A program that starts afresh in a folder without checkpoints must still see NotFound.
      if (code != ErrorCode::NotFound || foreign.code() == ErrorCode::Interrupted) throw;
      throw Error(code, Location{foreign.path()}, foreign.cause(), foreign.remedy());
    }
    throw;
  }
}

std::shared_ptr<const TensorSource> open_tensors(const Path& path) {
  PresentTensors opened = open_present_tensors(path);
  if (opened.missing) throw Error(*opened.missing);
  return std::move(opened.source);
}

Verification verify_tensors(const Path& path, const Progress& progress) {
  Verification result;
  try {
    tensor_bundle::check_saved_program(path);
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
    return npz ? formats::npy_descr(dtype).has_value()
               : formats::safetensors_dtype_name(dtype).has_value();
  };
  const auto fitted = npz || safetensors ? encode_missing_dtypes(source, holds, notes) : source;

  if (!npz && !safetensors && !(options.dry_run && path.empty())) {
    if (options.dry_run) tensor_bundle::check_bundle_destination(path, options.replace);
    // The writer checks this too, but only once it has written everything.
    tensor_bundle::require_saved_model_still_loads(path, source->tensors());
  }
  if (options.dry_run && !options.replace &&
      (storage::is_file(path) || storage::is_file(index_of_set(path))))
    throw storage::refusal_to_replace(path);

  if (options.dry_run) {
    TensorScan scan = TensorScan::of_all(*fitted);
    scan.progress = options.progress;
    scan.run();
  } else if (npz) {
    formats::write_npz(*fitted, path, options.replace, options.progress);
  } else if (safetensors) {
    formats::write_safetensors(*fitted, safetensors_shards(*fitted, options), path, options.replace,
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
