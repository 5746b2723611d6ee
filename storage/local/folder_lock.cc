#include "storage/local/folder_lock.h"

#include <tfkeep/runtime.h>

#include <chrono>
#include <cstdio>
#include <thread>

#include "base/paths.h"
#include "base/text.h"

namespace tfkeep::storage {

void tell(const std::filesystem::path& folder, const std::string& news) {
  std::fprintf(stderr, "note: %s\n", printable(as_named(folder).native() + ": " + news).c_str());
}

FolderLock::FolderLock(const std::filesystem::path& folder) : folder_(file_system().open(folder)) {
  constexpr int tries_in_silence = 1500;
  for (int tries = 1; folder_->try_lock(File::Lock::Exclusive) == File::LockResult::Busy; ++tries) {
    if (tries == tries_in_silence)
      tell(folder, "waiting for another program's lock on this folder");
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::optional<FolderLock> FolderLock::if_free(const std::filesystem::path& folder) {
  std::unique_ptr<File> file = file_system().open(folder);
  if (file->try_lock(File::Lock::Exclusive) == File::LockResult::Busy) return std::nullopt;
  return FolderLock(std::move(file));
}

}  // namespace tfkeep::storage
