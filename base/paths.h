#pragma once

#include <filesystem>

namespace tfkeep::inline base {

using Path = std::filesystem::path;

/// A path from storage::anchored(), or one made from it, for messages and results: as the caller
/// spelt it, or absolute if the working folder has changed since.
Path as_named(const Path& path);

}  // namespace tfkeep::inline base
