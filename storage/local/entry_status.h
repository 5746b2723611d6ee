#pragma once

#include <filesystem>
#include <string>

#include "storage/file.h"

namespace tfkeep::storage {

/// What a folder holds under one name. A symbolic link is not followed, and is Other.
struct EntryStatus {
  FileKind kind = FileKind::Missing;
  bool is_own = false;  ///< Whether this process's user owns it.
  /// Tells it from any other that has had its name; empty if it is missing. A rename keeps it.
  std::string stamp;
};

EntryStatus entry_status(const std::filesystem::path& path);

}  // namespace tfkeep::storage
