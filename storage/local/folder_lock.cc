#include "storage/local/folder_lock.h"

#include <tfkeep/runtime.h>

#include <chrono>
#include <thread>

#include "base/notes.h"

namespace tfkeep::storage {

FolderLock::FolderLock(const Path& folder) : folder_(disk().open(folder)) {
  constexpr int tries_in_silence = 1500;
  for (int tries = 1; folder_->try_lock(DiskFile::Lock::Exclusive) == DiskFile::LockResult::Busy;
       ++tries) {
    if (tries == tries_in_silence)
      send_note(folder, "waiting for another program's lock on this folder");
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::optional<FolderLock> FolderLock::if_free(const Path& folder) {
  std::unique_ptr<DiskFile> file = disk().open(folder);
  if (file->try_lock(DiskFile::Lock::Exclusive) == DiskFile::LockResult::Busy) return std::nullopt;
  return FolderLock(std::move(file));
}

}  // namespace tfkeep::storage
