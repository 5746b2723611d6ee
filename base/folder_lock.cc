#include "base/folder_lock.h"

#include <tfkeep/runtime.h>

#include <chrono>
#include <thread>

namespace tfkeep {

FolderLock::FolderLock(const std::filesystem::path& folder) : folder_(file_system().open(folder)) {
  while (folder_->try_lock(File::Lock::Exclusive) == File::LockResult::Busy) {
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::optional<FolderLock> FolderLock::if_free(const std::filesystem::path& folder) {
  std::unique_ptr<File> file = file_system().open(folder);
  if (file->try_lock(File::Lock::Exclusive) == File::LockResult::Busy) return std::nullopt;
  return FolderLock(std::move(file));
}

}  // namespace tfkeep
