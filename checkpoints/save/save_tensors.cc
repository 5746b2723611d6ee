#include <fmt/core.h>
#include <tfkeep/bundle_writer.h>
#include <tfkeep/tensor_catalog.h>
#include <tfkeep/tensor_files.h>
#include <tfkeep/trace.h>

#include <algorithm>

#include "base/tensor/tensor_scan.h"
#include "base/text.h"
#include "checkpoints/open/computed_source.h"
#include "checkpoints/open/dtype_encoding.h"
#include "checkpoints/save/model_folder_output.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/npz.h"
#include "formats/arrays/safetensors.h"
#include "formats/file_formats.h"
#include "formats/keras/keras_output.h"
#include "tensor_bundle/bundle/bundle_commit.h"
#include "tensor_bundle/bundle/saved_model.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

using Groups = std::vector<TensorGroup>;

/// A format that an output's name asks for. Any other name is a bundle's prefix.
struct TensorSink {
  std::string_view suffix;
  bool (*holds)(const TensorInfo&);
  /// One of these, and the second if it can be sharded.
  void (*write)(const TensorSource&, const Path&, bool replace, const Progress&) = nullptr;
  void (*write_shards)(const TensorSource&, const Groups&, const Path&, bool replace,
                       const Progress&) = nullptr;
  /// As a model folder's weights.
  void (*add)(const TensorSource&, const Groups&, const Path&, const storage::AddFile&,
              const Progress&) = nullptr;

  [[nodiscard]] bool is_keras() const { return holds == formats::fits_keras_file; }
};

constexpr TensorSink sinks[] = {
    {.suffix = ".safetensors",
     .holds =
         [](const TensorInfo& one) {
           return formats::safetensors_dtype_name(one.dtype).has_value();
         },
     .write_shards = formats::write_safetensors,
     .add = formats::add_safetensors},
    {.suffix = ".npz",
     .holds = [](const TensorInfo& one) { return formats::npy_descr(one.dtype).has_value(); },
     .write = formats::write_npz},
    {.suffix = formats::keras_weights_suffix,
     .holds = formats::fits_keras_file,
     .write_shards = formats::write_keras_weights,
     .add = formats::add_keras_weights},
    {.suffix = formats::keras_index_suffix,
     .holds = formats::fits_keras_file,
     .write_shards = formats::write_keras_weights,
     .add = formats::add_keras_weights},
    {.suffix = formats::keras_archive_suffix,
     .holds = formats::fits_keras_file,
     .write = formats::write_keras_archive}};

/// Null for a bundle.
const TensorSink* sink_for(const Path& path) {
  for (const TensorSink& sink : sinks) {
    const std::string name = path.filename();
    if (name.size() > sink.suffix.size() && name.ends_with(sink.suffix)) return &sink;
  }
  constexpr const char* remedy =
      "end the name in .safetensors, .npz, .weights.h5 or .keras, or give a bundle's prefix such "
      "as folder/model";
  if (path.extension() == ".index" || path.extension() == ".pb") {
    throw Error(ErrorCode::InvalidArgument, Location{path},
                "this names one of the files of a checkpoint or a SavedModel", remedy);
  }
  formats::require_name_fits(path, formats::FormatKind::Unknown, remedy);
  return nullptr;
}

Groups shards_for(const TensorSource& source, const TensorFileOptions& options) {
  if (options.max_shard_size == 0)
    return split_evenly(group_of(source.tensors()), options.shard_count);
  Groups groups(1);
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

void rehearse(const TensorSource& source, const Path& path, const TensorFileOptions& options) {
  const Path index = path.native() + std::string(formats::safetensors_index_suffix);
  if (!options.replace && (storage::is_file(path) || storage::is_file(index)))
    throw storage::refusal_to_replace(path);
  TensorScan scan = TensorScan::of_all(source);
  scan.progress = options.progress;
  scan.run();
}

void save_bundle(const TensorSource& source, const Path& path, const TensorFileOptions& options) {
  if (!(options.dry_run && path.empty())) {
    if (options.dry_run) tensor_bundle::check_bundle_destination(path, options.replace);
    // The writer checks this too, but only once it has written everything.
    tensor_bundle::require_saved_model_still_loads(path, source.tensors());
  }
  if (options.dry_run) return rehearse(source, path, options);
  SaveOptions bundle;
  bundle.shard_count = options.shard_count;
  bundle.progress = options.progress;
  bundle.bundle.replace = options.replace;
  bundle.bundle.max_shard_size = options.max_shard_size;
  save_checkpoint(path, source, bundle);
}

void note_keras_output(const TensorSource& source, std::vector<std::string>& notes) {
  const auto is_passed_over = [](const TensorInfo& one) {
    return !formats::keras_layer_of(one.name);
  };
  if (const auto count = std::ranges::count_if(source.tensors(), is_passed_over); count != 0) {
    notes.push_back(
        fmt::format("Keras loads only names of the form PATH/vars/N, and not {} such as {}",
                    counted(static_cast<std::uint64_t>(count), "tensor"),
                    quote(std::ranges::find_if(source.tensors(), is_passed_over)->name)));
  }
}

/// For an output that has the input's architecture in it or beside it.
void require_model_still_loads(const TensorSource& source, const Path& output) {
  const auto original = open_tensors(source.origin().path);
  const TensorCatalog catalog(*original);
  for (const TensorCatalog::Entry& entry : catalog.entries()) {
    const TensorInfo* const now = source.find(entry.tensor->name);
    if (entry.role != Role::Weight || (now != nullptr && now->shape == entry.tensor->shape))
      continue;
    throw Error(ErrorCode::InvalidArgument, Location{output},
                fmt::format("Keras could not load this model: it needs a tensor {} of shape {}",
                            quote(entry.tensor->name), entry.tensor->shape.to_string()),
                "write NAME.weights.h5 or safetensors");
  }
}

}  // namespace

std::vector<std::string> save_tensors(const std::shared_ptr<const TensorSource>& source,
                                      const Path& path, const TensorFileOptions& options) {
  const TraceSpan span("tfkeep save_tensors");
  std::vector<std::string> notes;
  if (const auto& others = source->origin().other_values; !others.empty()) {
    notes.push_back(
        fmt::format("left out {}, such as {}",
                    counted(others.size(), "value that is no tensor", "values that are no tensors"),
                    quote(others[0].name)));
  }
  std::optional<ModelFolderOutput> folder;
  if (!path.empty() && !path.has_filename()) {
    std::ranges::move(folder.emplace(*source, path).notes(), std::back_inserter(notes));
  }
  const bool is_sharded = options.shard_count != 1 || options.max_shard_size != 0;
  Path file = folder ? folder->weights() : path;
  if (is_sharded && file.native().ends_with(formats::keras_weights_suffix)) {
    file = formats::keras_index_for(file);
    notes.push_back("Keras loads the shards by their index, " + file.native());
  }
  const TensorSink* const sink = sink_for(file);
  if (options.replace) require_no_input_lost(*source, file);
  if (sink == nullptr) {
    save_bundle(*source, path, options);
    return notes;
  }
  if (sink->write != nullptr && is_sharded) {
    throw Error(ErrorCode::InvalidArgument, Location{path},
                fmt::format("{} file cannot be sharded", sink->is_keras() ? "a .keras" : "an .npz"),
                "write safetensors, a .weights.h5 file or a bundle");
  }
  const auto fitted = encode_missing_dtypes(source, sink->holds, notes);
  if (sink->is_keras()) note_keras_output(*fitted, notes);
  const bool is_archive = sink->suffix == formats::keras_archive_suffix;
  if (is_archive) formats::keras_model_parts(*fitted, path);
  if (is_archive || (folder && sink->is_keras())) require_model_still_loads(*fitted, path);

  if (options.dry_run) {
    if (sink->is_keras()) formats::KerasWeights(*fitted, group_of(fitted->tensors()), file);
    if (folder) storage::require_empty_folder(path, storage::replace_if(options.replace));
    rehearse(*fitted, file, options);
  } else if (folder) {
    const auto add_weights = [&](const TensorSource& part, bool may_shard,
                                 const storage::AddFile& add) {
      sink->add(part, shards_for(part, may_shard ? options : TensorFileOptions{}), file, add,
                options.progress);
    };
    folder->write(fitted, options.replace, add_weights);
  } else if (sink->write != nullptr) {
    sink->write(*fitted, path, options.replace, options.progress);
  } else {
    sink->write_shards(*fitted, shards_for(*fitted, options), file, options.replace,
                       options.progress);
  }
  return notes;
}

}  // namespace tfkeep
