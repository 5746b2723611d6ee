#pragma once

#include <tfkeep/tensor_source.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/shard_plan.h"

namespace tfkeep {

/// The limit that the format's own library sets.
inline constexpr std::uint64_t largest_safetensors_header = 100'000'000;
/// Added to NAME.safetensors, it names the index of a set of shards.
inline constexpr std::string_view safetensors_index_suffix = ".index.json";

/// transformers refuses a file without a "format", and with this one takes the tensors as they are.
inline constexpr std::pair<const char*, const char*> default_safetensors_format{"format", "pt"};

/// The format's name for a dtype, such as "BF16"; nullopt if it has none.
std::optional<std::string_view> safetensors_dtype_name(DType dtype);

bool starts_like_safetensors(std::string_view head);

std::unique_ptr<TensorSource> open_safetensors(const std::filesystem::path& path);
std::unique_ptr<TensorSource> open_safetensors_set(const std::filesystem::path& index);

/// The names of the files that an index refers to, in order.
std::vector<std::string> safetensors_shards_in(const std::filesystem::path& index);

/// Writes the file `path` if there is one group, and otherwise NAME-00001-of-0000N.safetensors and
/// so on, with their index. Replacing either form removes the other. Every dtype must have a name.
void write_safetensors(const TensorSource& source, std::vector<TensorGroup> groups,
                       const std::filesystem::path& path, bool replace, const Progress& progress);

}  // namespace tfkeep
