#include "base/workspace.h"

#include <tfkeep/runtime.h>
#include <unistd.h>

#include <utility>

#include "base/temporary_names.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;

// A file, because NFS does not share a folder's locks.
constexpr const char* lock_name = "lock";

/// Removes all that `folder` holds, except `spared`, and follows no link.
void empty_folder(const Path& folder, std::string_view spared = {}) {
  for (const std::string& name : file_system().list(folder)) {
    if (name == spared) continue;
    const Path path = folder / name;
    if (std::error_code missing; is_folder(path) && !is_symlink(path, missing)) empty_folder(path);
    file_system().remove(path);
  }
}

/// The lock's file goes last, since only a folder that has it is ever emptied by another process.
void remove_workspace(const Path& path, std::unique_ptr<File> lock) {
  empty_folder(path, lock_name);
  file_system().remove(path / lock_name);
  lock.reset();  // NFS cannot remove a folder in which a file is open.
  file_system().remove(path);
}

void clear_if_dead(const Path& path) {
  if (std::error_code missing; !is_folder(path) || is_symlink(path, missing)) return;
  if (!is_file(path / lock_name)) return file_system().remove(path);  // Goes only if it is empty.
  std::unique_ptr<File> lock = file_system().open(path / lock_name);
  if (lock->try_lock(File::Lock::Shared) != File::LockResult::Taken) return;
  settle_set(path);
  remove_workspace(path, std::move(lock));
}

/// Another writer's leftovers must not fail this one.
template <class Action>
void if_possible(Action action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted) throw;
  }
}

void clear_all_but(const Path& spared, const FolderLock& lock) {
  for (const std::string& name : file_system().list(lock.folder())) {
    if (is_temporary_name(name) && name != spared)
      if_possible([&] { clear_if_dead(lock.folder() / name); });
  }
}

}  // namespace

Workspace::Workspace(Path destination, const Path& folder)
    : destination_(std::move(destination)), folder_(folder), process_(getpid()) {
  try {
    // Another writer may remove the empty folder, or take this one for dead before it is locked.
    constexpr int most_attempts = 20;
    for (int attempt = 1;; ++attempt) {
      try {
        if (blaming_destination([&] { return try_to_create(); })) return;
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

bool Workspace::try_to_create() {
  for (Path above = folder_;
       file_system().status(above).kind == FileKind::Missing && above != folder_of(above);
       above = folder_of(above)) {
    new_folders_.push_back(above);
  }
  create_folders(folder_);
  // Not "./", which messages would show.
  path_ = temporary_path_in(folder_ == "." ? Path() : folder_);
  file_system().create_folder(path_);
  lock_ = file_system().create(path_ / lock_name, default_permissions);
  return lock_->try_lock(File::Lock::Exclusive) != File::LockResult::Busy &&
         is_file(path_ / lock_name);
}

Workspace::~Workspace() {
  if (process_ == getpid()) remove();  // A forked child that exits leaves its parent's work alone.
}

void Workspace::remove() noexcept {
  try {
    if (!path_.empty() && !has_unsettled_set(path_)) remove_workspace(path_, std::move(lock_));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next writer clears it
  }
  for (const Path& folder : new_folders_) discard_empty_folder(folder);
}

FolderLock Workspace::lock_folder() const {
  FolderLock lock(folder_);
  clear_all_but(path_.filename(), lock);
  throw_if_interrupted();
  return lock;
}

void Workspace::publish(FileSet set, const FolderLock& /*lock*/) const {
  blaming_destination([&] { publish_set(std::move(set), path_); });
}

void clear_killed_writes(const FolderLock& lock) { clear_all_but({}, lock); }

void clear_killed_writes(const Path& folder) {
  if_possible([&] {
    if (!is_folder(folder)) return;
    if (const auto lock = FolderLock::if_free(folder)) clear_killed_writes(*lock);
  });
}

}  // namespace tfkeep
