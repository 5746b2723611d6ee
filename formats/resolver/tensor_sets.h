#pragma once

// Which files make one checkpoint, in the formats other than TensorFlow's own: those that an index
// lists, or else those that call themselves shards of one set.

#include <tfkeep/tensor_source.h>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/paths.h"
#include "formats/file_formats.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {

/// Whether open_tensor_file() opens this kind.
bool is_tensor_file(FormatKind kind);
/// Opens one file, even if it is a shard.
std::unique_ptr<TensorSource> open_tensor_file(const Path& file, FormatKind kind);

/// Nullopt for a file such as "epoch_1_of_3" if another of the three lies beside it and has some of
/// its tensors, unless it is spelled as writers of safetensors shards spell it.
std::optional<storage::ShardName> tensor_shard(const Path& file);

/// Such as "pytorch_model.bin.index.json", "model.safetensors.index.fp16.json" or Keras's
/// "model.weights.json".
bool is_index_name(std::string_view name);

/// The index beside `file` that lists it with other shards. Throws if that cannot be known.
std::optional<Path> index_listing(const Path& file);

/// The files of the set that `file` is named as a shard of; otherwise `file` alone. For a missing
/// "model.safetensors", its shards if there are any.
std::vector<Path> shards_named_like(const Path& file);

/// One name for each such checkpoint in a folder: its index, or its first file. A model folder's
/// side files are none.
std::vector<Path> array_checkpoints_in(const Path& folder);

}  // namespace tfkeep::formats
