#pragma once

#include <filesystem>
#include <string_view>

namespace tfkeep {

/// A fresh hidden name in `folder` that no pattern for shards, checkpoints or event files matches.
std::filesystem::path temporary_path_in(const std::filesystem::path& folder);
bool is_temporary_name(std::string_view name);
/// Whether `path` has such a name, or lies below one.
bool is_temporary_path(const std::filesystem::path& path);

/// In a folder of such a name, the subfolder whose content is laid out as it will be published.
inline constexpr const char* staged_tree_name = "tree";

/// What to call `path` in a message: where it will be published, or else the folder of that place.
std::filesystem::path without_temporary_names(const std::filesystem::path& path);

}  // namespace tfkeep
