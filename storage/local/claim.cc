#include "storage/local/claim.h"

#include <tfkeep/runtime.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"

namespace tfkeep::storage {
namespace {

// In a claimed folder. A file, because NFS does not share a folder's locks.
constexpr const char* lock_name = "lock";

/// The lock's file goes last, since only a folder that has it is ever emptied by another process.
void remove_folder(const Path& path, std::unique_ptr<DiskFile> lock) {
  empty_folder(path, lock_name);
  disk().remove(path / lock_name);
  lock.reset();  // NFS cannot remove a folder in which a file is open.
  disk().remove(path);
}

/// Whether nothing at or below `path` has changed for so long that its writer must be gone.
bool is_days_old(const Path& path) {
  constexpr double two_days = 2 * 24 * 3600;
  const FileKind kind = entry_status(path).kind;
  if (kind == FileKind::Other) return true;
  if (unix_seconds_now() - disk().status(path).modified < two_days) return false;
  return kind != FileKind::Folder ||
         std::ranges::all_of(disk().list(path),
                             [&](const std::string& name) { return is_days_old(path / name); });
}

/// Some FUSE file systems grant every lock. The caller holds a shared one on `path`.
bool locks_exclude_each_other(const Path& path) {
  return disk().open(path)->try_lock(DiskFile::Lock::Exclusive) != DiskFile::LockResult::Taken;
}

/// The locked file, if it is this user's and its writer is dead; else null. A free lock shows that
/// only where the writer's lock would be seen. Elsewhere its work must have rested for two days.
std::unique_ptr<DiskFile> lock_if_dead(const Path& path) {
  const EntryStatus entry = entry_status(path);
  if (entry.kind != FileKind::Regular || !entry.is_own) return nullptr;
  std::unique_ptr<DiskFile> file = disk().open(path);
  const DiskFile::LockResult result = file->try_lock(DiskFile::Lock::Shared);
  if (result == DiskFile::LockResult::Busy) return nullptr;
  const bool is_known_dead = result == DiskFile::LockResult::Taken && is_lock_visible(path) &&
                             locks_exclude_each_other(path);
  const Path claim = path.extension() == claimed_file_suffix ? path : folder_of(path);
  return is_known_dead || is_days_old(claim) ? std::move(file) : nullptr;
}

}  // namespace

Claim::Claim(const Path& folder, FileKind kind, unsigned permissions)
    : kind_(kind), process_(getpid()) {
  try {
    // Another writer may remove the empty folder, or take this claim for dead before it is locked.
    constexpr int most_attempts = 20;
    for (int attempt = 1;; ++attempt) {
      try {
        if (try_to_create(folder, permissions)) return;
      } catch (const Error& error) {
        if (error.code() != ErrorCode::NotFound || attempt >= most_attempts) throw;
      }
      throw_if_interrupted();
    }
  } catch (...) {
    remove();
    throw;
  }
}

bool Claim::try_to_create(const Path& folder, unsigned permissions) {
  for (Path above = folder;
       disk().status(above).kind == FileKind::Missing && above != folder_of(above);
       above = folder_of(above)) {
    new_folders_.push_back(above);
  }
  create_folders(folder);
  path_ = temporary_path_in(folder);
  if (kind_ == FileKind::Folder) {
    disk().create_folder(path_);
  } else {
    path_ += claimed_file_suffix;
  }
  lock_ = disk().create(kind_ == FileKind::Folder ? path_ / lock_name : path_, permissions);
  return lock_->try_lock(DiskFile::Lock::Exclusive) != DiskFile::LockResult::Busy &&
         is_file(lock_->path());
}

Claim::~Claim() {
  if (process_ == getpid()) remove();  // A forked child that exits leaves its parent's work alone.
}

void Claim::remove() noexcept {
  try {
    if (!is_kept_ && !path_.empty() && kind_ == FileKind::Folder) {
      remove_folder(path_, std::move(lock_));
    } else if (!is_kept_ && !path_.empty()) {
      lock_.reset();
      disk().remove(path_);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next writer clears it
  }
  for (const Path& folder : new_folders_) discard_empty_folder(folder);
}

void Claim::clear_if_dead(const Path& path, const std::function<bool()>& may_go) {
  if (path.extension() == claimed_file_suffix) {
    if (const auto lock = lock_if_dead(path)) disk().remove(path);
    return;
  }
  if (const EntryStatus entry = entry_status(path); entry.kind != FileKind::Folder || !entry.is_own)
    return;
  if (!is_file(path / lock_name)) return discard_empty_folder(path);
  if (auto lock = lock_if_dead(path / lock_name); lock && may_go())
    remove_folder(path, std::move(lock));
}

}  // namespace tfkeep::storage
