#pragma once

// A path may be a URL, which std::filesystem's absolute() and lexically_normal() would spoil.

#include <filesystem>
#include <string_view>
#include <vector>

#include "base/paths.h"

namespace tfkeep::storage {

/// "gs" for "gs://bucket/name"; empty for a path that is no URL.
std::string_view scheme_of(const std::filesystem::path& path);

/// The folder that holds `path`: "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

std::filesystem::path absolute_path(const std::filesystem::path& path);
/// Without "." and "..", and with no look at any file.
std::filesystem::path normal_path(const std::filesystem::path& path);

/// `path` as it stays whatever the working folder becomes: "WORKING_FOLDER/./path", from which
/// as_named() gets the caller's spelling back. Leaves "-" and a URL alone.
std::filesystem::path anchored(const std::filesystem::path& path);
std::vector<std::filesystem::path> all_anchored(const std::vector<std::filesystem::path>& paths);

/// Whether `inner` really lies in `folder`, and not behind ".." or an alias that leads out of it.
bool lies_in(const std::filesystem::path& folder, const std::filesystem::path& inner);

}  // namespace tfkeep::storage
