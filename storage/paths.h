#pragma once

// A path may be a URL, which std::filesystem's absolute() and lexically_normal() would spoil.

#include <filesystem>
#include <string_view>
#include <vector>

#include "base/paths.h"

namespace tfkeep::storage {

/// "gs" for "gs://bucket/name"; empty for a path that is no URL.
std::string_view scheme_of(const Path& path);

/// Whether a store other than the local one serves `path`.
[[nodiscard]] bool is_url(const Path& path);
/// "s3://bucket" for "s3:/bucket", which is what path classes make of it.
Path with_both_slashes(Path path);

/// Whether both are local, or in one bucket.
[[nodiscard]] bool is_in_same_place(const Path& one, const Path& other);

/// The folder that holds `path`: "." for a bare name.
Path folder_of(const Path& path);

Path absolute_path(const Path& path);
/// Without "." and "..", and with no look at any file.
Path normal_path(const Path& path);

/// `path` as it stays whatever the working folder becomes: "WORKING_FOLDER/./path", from which
/// as_named() gets the caller's spelling back. Leaves "-" and a URL alone.
Path anchored(const Path& path);
std::vector<Path> all_anchored(const std::vector<Path>& paths);

/// Whether `inner` really lies in `folder`, and not behind ".." or an alias that leads out of it.
bool lies_in(const Path& folder, const Path& inner);

}  // namespace tfkeep::storage
