#pragma once

// The system calls on which the local store is built.

#include <memory>
#include <string>
#include <vector>

#include "storage/store.h"

namespace tfkeep::storage {

/// An open file, folder or pipe.
class DiskFile : public File, public Writer {
 public:
  using File::File;

  /// Returns once what was written would survive a power loss.
  virtual void sync() = 0;

  enum class Lock { Shared, Exclusive };
  enum class LockResult { Taken, Busy, Unsupported };
  /// Takes an advisory lock, held until this object goes or its process dies.
  virtual LockResult try_lock(Lock lock) = 0;
};

inline constexpr unsigned default_permissions = 0666;

struct DiskStatus : FileStatus {
  unsigned permissions = default_permissions;
};

/// An interface, so that tests can fail any call and imitate a power loss.
class Disk {
 public:
  virtual ~Disk() = default;

  /// Opens a file, or a folder to lock it, for reading. Throws NotFound or Io.
  virtual std::unique_ptr<DiskFile> open(const Path& path) = 0;
  /// Creates a new file for writing; the umask applies. Throws AlreadyExists, NotFound or Io.
  virtual std::unique_ptr<DiskFile> create(const Path& path, unsigned permissions) = 0;
  /// Follows symbolic links.
  virtual DiskStatus status(const Path& path) = 0;
  /// All the names in a folder, in byte order.
  virtual std::vector<std::string> list(const Path& folder) = 0;

  virtual void rename(const Path& from, const Path& to, Existing existing) = 0;
  /// Gives a file a second name; false where the file system has no hard links.
  virtual bool link(const Path& from, const Path& to) = 0;
  /// Removes a file or an empty folder; one that is already gone is no error.
  virtual void remove(const Path& path) = 0;
  /// Creates one folder; false if it was there.
  virtual bool create_folder(const Path& folder) = 0;
  /// Returns once the folder's names would survive a power loss.
  virtual void sync_folder(const Path& folder) = 0;
};

/// The operating system's, unless a test has replaced it.
Disk& disk();
Disk& posix_disk();
/// Null brings the operating system's back.
void replace_disk(Disk* replacement);

/// What a folder holds under one name. A symbolic link is not followed, and is Other.
struct EntryStatus {
  FileKind kind = FileKind::Missing;
  bool is_own = false;  ///< Whether this process's user owns it.
  /// Tells it from any other that has had its name; empty if it is missing. A rename keeps it.
  std::string stamp;
};

EntryStatus entry_status(const Path& path);

/// Creates a folder and its missing parents, durably.
void create_folders(const Path& folder);
/// Removes all that `folder` holds, except `spared`, and follows no link.
void empty_folder(const Path& folder, std::string_view spared = {});
/// Leaves a folder that holds anything, a file and a link.
void discard_empty_folder(const Path& folder) noexcept;

/// Syncs files or folders that are closed. Many syncs at once share the disk's waits.
void sync_files(std::size_t count, const std::function<Path(std::size_t)>& path_of);
void sync_folders(const std::vector<Path>& folders);

}  // namespace tfkeep::storage
