#pragma once

// Which safetensors or npz files make one checkpoint: those that an index lists, or else those that
// call themselves shards of one set.

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "storage/shard_names.h"

namespace tfkeep::formats {

/// Nullopt for a file such as "epoch_1_of_3", unless it is spelled as writers of shards spell it or
/// another of the three lies beside it and has none of its tensors.
std::optional<storage::ShardName> tensor_shard(const std::filesystem::path& file);

/// Such as "model.safetensors.index.json" or "model.safetensors.index.fp16.json".
bool is_index_name(std::string_view name);

/// The index beside `file` that lists it with other shards. Throws if that cannot be known.
std::optional<std::filesystem::path> index_listing(const std::filesystem::path& file);

/// The files of the set that `file` is named as a shard of; otherwise `file` alone. For a missing
/// "model.safetensors", its shards if there are any.
std::vector<std::filesystem::path> shards_named_like(const std::filesystem::path& file);

/// One name for each safetensors or npz checkpoint in a folder: its index, or its first file.
std::vector<std::filesystem::path> array_checkpoints_in(const std::filesystem::path& folder);

}  // namespace tfkeep::formats
