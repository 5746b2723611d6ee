#pragma once

// Which safetensors or npz files make one checkpoint: those that an index lists, or else those that
// call themselves shards of one set.

#include <optional>
#include <string_view>
#include <vector>

#include "base/paths.h"
#include "storage/shard_names.h"

namespace tfkeep::formats {

/// Nullopt for a file such as "epoch_1_of_3" if another of the three lies beside it and has some of
/// its tensors, unless it is spelled as writers of safetensors shards spell it.
std::optional<storage::ShardName> tensor_shard(const Path& file);

/// Such as "model.safetensors.index.json" or "model.safetensors.index.fp16.json".
bool is_index_name(std::string_view name);

/// The index beside `file` that lists it with other shards. Throws if that cannot be known.
std::optional<Path> index_listing(const Path& file);

/// The files of the set that `file` is named as a shard of; otherwise `file` alone. For a missing
/// "model.safetensors", its shards if there are any.
std::vector<Path> shards_named_like(const Path& file);

/// One name for each safetensors or npz checkpoint in a folder: its index, or its first file.
std::vector<Path> array_checkpoints_in(const Path& folder);

}  // namespace tfkeep::formats
