#pragma once

#include <filesystem>
#include <vector>

namespace tfkeep::inline base {

/// Throws Unsupported for "gs://bucket/name" and the like. That is a valid local path too, but
/// never the one that is meant, unless there is a folder "gs:".
void refuse_if_url(const std::filesystem::path& path);

/// `path` as it stays whatever the working folder becomes: "WORKING_FOLDER/./path". Refuses a URL,
/// and leaves "-" alone.
std::filesystem::path anchored(const std::filesystem::path& path);

/// The same for many paths, whose files have been found.
std::vector<std::filesystem::path> all_anchored(const std::vector<std::filesystem::path>& paths);

/// An anchored path, or one made from it, for messages and results: as the caller spelt it, or
/// absolute if the working folder has changed since.
std::filesystem::path as_named(const std::filesystem::path& path);

}  // namespace tfkeep::inline base
