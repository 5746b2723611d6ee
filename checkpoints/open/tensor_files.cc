#include <tfkeep/tensor_files.h>

#include <tfkeep/checkpoint_reader.h>

#include "base/text.h"
#include "base/threads/look.h"
#include "checkpoints/open/dtype_encoding.h"
#include "checkpoints/open/joined_source.h"
#include "formats/arrays/safetensors.h"
#include "formats/arrays/shard_files.h"
#include "formats/arrays/shard_index.h"
#include "formats/file_formats.h"
#include "formats/resolver/model_folder.h"
#include "formats/resolver/tensor_sets.h"
#include "storage/shard_names.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/bundle/saved_model.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

using formats::FormatKind;

/// Of the content. A file that a crash left empty is a damaged one of the kind that it is named as.
FormatKind stored_kind(const Path& file) {
  const FormatKind kind = formats::format_of(storage::open_file(file)).kind;
  const formats::FileFormat* const named = formats::format_named(file);
  const bool is_named_as_checkpoint =
      (named != nullptr && named->is_checkpoint()) || !formats::written_weights_name(file).empty();
  if (kind != FormatKind::Empty || !is_named_as_checkpoint) return kind;
  throw Error(ErrorCode::Truncated, Location{file, 0}, "the file is empty",
              formats::checkpoint_remedy);
}

/// Files beside `path` as one checkpoint, which goes by that.
std::unique_ptr<TensorSource> open_shards(const Path& path, const std::vector<std::string>& names) {
  const Path folder = path.parent_path();
  const bool is_named_otherwise = !names.empty() && !names[0].ends_with(".safetensors");
  const FormatKind kind = is_named_otherwise ? stored_kind(folder / names[0]) : FormatKind::Unknown;
  // That reader can take more shards than a process may have open.
  if (!formats::is_tensor_file(kind) || kind == FormatKind::Safetensors)
    return formats::open_safetensors(path, names);
  std::vector<std::unique_ptr<TensorSource>> shards;
  shards.reserve(names.size());
  for (const std::string& name : names)
    shards.push_back(formats::open_tensor_file(folder / name, kind));
  return join(path, std::move(shards));
}

PresentTensors open_set_at(const Path& index) {
  PresentTensors opened;
  opened.source = formats::open_indexed_set(
      index, [&](const auto& names) { return open_shards(index, names); }, opened.missing);
  return opened;
}

/// Without a source unless `path` is in another format than TensorFlow's own.
PresentTensors open_array_file(const Path& path) {
  const Path index_beside = path.native() + std::string(formats::safetensors_index_suffix);
  if (storage::is_file(path)) {
    // A bundle's data may start with any bytes.
    if (tensor_bundle::parse_data_file_name(path.filename())) return {};
    if (formats::is_index_name(path.filename().native())) return open_set_at(path);
    const FormatKind kind = stored_kind(path);
    if (!formats::is_tensor_file(kind)) return {};
    const bool is_numpy = kind == FormatKind::Npy || kind == FormatKind::Npz;
    if (const auto index = is_numpy ? std::nullopt : formats::index_listing(path))
      return open_set_at(*index);
    if (kind == FormatKind::Npy || !formats::tensor_shard(path))
      return {formats::open_tensor_file(path, kind)};
  } else if (storage::is_file(index_beside)) {
    return open_set_at(index_beside);
  } else if (path.extension() != ".safetensors" ||
             storage::ShardName::parse(path.filename().native())) {
    return {};
  }
  const std::vector<Path> shards = formats::shards_named_like(path);
  if (shards.empty()) return {};
  std::vector<std::string> names;
  names.reserve(shards.size());
  for (const Path& shard : shards) names.push_back(shard.filename());
  PresentTensors opened{open_shards(shards[0], names)};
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

/// With the further layers of its model, if `weights` is a model's. `beside` are the folder's
/// files.
std::shared_ptr<const TensorSource> as_whole_model(std::shared_ptr<const TensorSource> weights,
                                                   const std::vector<Path>& beside) {
  if (formats::written_weights_name(weights->origin().path).empty()) return weights;
  TensorSource::Origin origin = weights->origin();
  const Path folder = origin.path.parent_path();
  std::vector<JoinedPart> parts{{"", weights}};
  for (const std::string& name : formats::listed_modules(folder)) {
    if (!storage::is_folder(folder / name) || formats::array_checkpoints_in(folder / name).empty())
      continue;
    parts.push_back({name + '/', open_tensors(folder / name)});
    origin.modules.push_back(name);
  }
  for (const Path& file : beside) {
    if (file != origin.path)
      origin.notes.push_back("passed over " + file.native() + ", beside the model's weights");
  }
  if (parts.size() == 1 && beside.size() < 2) return weights;
  return join(std::move(origin), std::move(parts));
}

PresentTensors open_any_format(const Path& path) {
  if (storage::is_file(path.native() + ".index")) return {load_checkpoint(path)};
  Path file = path;
  std::vector<Path> files;
  if (storage::is_folder(path) && !storage::is_file(path / "checkpoint") &&
      !storage::is_file(path / "saved_model.pb") && checkpoints_in(path).empty()) {
    files = formats::array_checkpoints_in(path);
    const std::optional<Path> weights = formats::model_weights_among(files);
    if (files.size() > 1 && !weights) {
      throw Error(ErrorCode::InvalidArgument, Location{path},
                  "this folder holds " + counted(files.size(), "checkpoint"),
                  "name one, such as " + files.front().native());
    }
    if (!files.empty()) file = weights.value_or(files.front());
  }
  PresentTensors arrays = open_array_file(file);
  if (!arrays.source) return {load_checkpoint(file)};
  return {as_whole_model(decode_missing_dtypes(std::move(arrays.source)), files),
          std::move(arrays.missing)};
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

}  // namespace tfkeep
