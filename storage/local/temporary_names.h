#pragma once

#include <string_view>

#include "base/paths.h"

namespace tfkeep::storage {

/// A fresh hidden name in `folder` that no pattern for shards, checkpoints or event files matches.
/// Off a local disk, it also says through which mount it was made, since other machines and mounts
/// may not see a lock on it.
Path temporary_path_in(const Path& folder);
/// Whether a lock on `file` would be seen from here. It has such a name, or its folder has.
bool is_lock_visible(const Path& file);
/// Follows such a name if it is a file whose writer holds it locked.
inline constexpr std::string_view claimed_file_suffix = ".tmp";
bool is_temporary_name(std::string_view name);
/// Whether `path` has such a name, or lies below one.
bool is_temporary_path(const Path& path);

}  // namespace tfkeep::storage
