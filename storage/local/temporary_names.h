#pragma once

#include <filesystem>
#include <string_view>

namespace tfkeep::storage {

/// A fresh hidden name in `folder` that no pattern for shards, checkpoints or event files matches.
std::filesystem::path temporary_path_in(const std::filesystem::path& folder);
/// The same for a name that a lock guards. Off a local disk, it also says through which mount the
/// lock is held, since other machines and mounts may not see that lock.
std::filesystem::path lockable_path_in(const std::filesystem::path& folder);
/// Whether a lock on `file` would be seen from here. The file has, or lies in a folder that has, a
/// name from lockable_path_in(); any other is taken to have been locked on a local disk.
bool is_lock_visible(const std::filesystem::path& file);
/// Follows such a name if it is a file whose writer holds it locked.
inline constexpr std::string_view claimed_file_suffix = ".tmp";
bool is_temporary_name(std::string_view name);
/// Whether `path` has such a name, or lies below one.
bool is_temporary_path(const std::filesystem::path& path);

/// In a folder of such a name, the subfolder whose content is laid out as it will be published.
inline constexpr const char* staged_tree_name = "tree";

/// Whether `path` lies below such a subfolder.
bool is_in_staged_tree(const std::filesystem::path& path);

/// What to call `path` in a message: where it will be published, or else the folder of that place.
std::filesystem::path without_temporary_names(const std::filesystem::path& path);

}  // namespace tfkeep::storage
