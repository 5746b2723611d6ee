#pragma once

#include <filesystem>

namespace tfkeep {

/// Throws Unsupported for "gs://bucket/name" and the like. That is a valid local path too, but
/// never the one that is meant, unless there is a folder "gs:".
void refuse_if_url(const std::filesystem::path& path);

/// `path` as it stays whatever the working folder becomes. Refuses a URL.
std::filesystem::path anchored(const std::filesystem::path& path);

}  // namespace tfkeep
