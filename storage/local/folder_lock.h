#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "storage/local/disk.h"

namespace tfkeep::storage {

/// Keeps other threads and processes from changing which outputs a folder holds.
class FolderLock {
 public:
  /// Waits for its turn, and says so if that takes seconds.
  explicit FolderLock(const std::filesystem::path& folder);
  /// The lock, if nobody holds it right now.
  static std::optional<FolderLock> if_free(const std::filesystem::path& folder);

  [[nodiscard]] const std::filesystem::path& folder() const noexcept { return folder_->path(); }

 private:
  explicit FolderLock(std::unique_ptr<DiskFile> folder) : folder_(std::move(folder)) {}

  std::unique_ptr<DiskFile> folder_;
};

}  // namespace tfkeep::storage
