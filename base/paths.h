#pragma once

#include <filesystem>

namespace tfkeep::inline base {

/// A path from storage::anchored(), or one made from it, for messages and results: as the caller
/// spelt it, or absolute if the working folder has changed since.
std::filesystem::path as_named(const std::filesystem::path& path);

}  // namespace tfkeep::inline base
