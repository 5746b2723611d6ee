#pragma once

#include <memory>
#include <optional>

#include "storage/local/disk.h"

namespace tfkeep::storage {

/// Keeps other threads and processes from changing which outputs a folder holds.
class FolderLock {
 public:
  /// Waits for its turn, and says so if that takes seconds.
  explicit FolderLock(const Path& folder);
  /// The lock, if nobody holds it right now.
  static std::optional<FolderLock> if_free(const Path& folder);

  [[nodiscard]] const Path& folder() const noexcept { return folder_->path(); }

 private:
  explicit FolderLock(std::unique_ptr<DiskFile> folder) : folder_(std::move(folder)) {}

  std::unique_ptr<DiskFile> folder_;
};

}  // namespace tfkeep::storage
