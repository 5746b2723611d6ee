#pragma once

#include <tfkeep/error.h>
#include <tfkeep/file.h>

#include <chrono>
#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "storage/output.h"
#include "storage/paths.h"

namespace tfkeep::storage {

/// Other is a pipe or a device.
enum class FileKind { Missing, Regular, Folder, Other };

/// Equal for two names of one file or folder.
struct FileId {
  std::uint64_t volume = 0;
  std::uint64_t number = 0;
  auto operator<=>(const FileId&) const = default;
};

struct FileStatus {
  FileKind kind = FileKind::Missing;
  std::uint64_t size = 0;
  double modified = 0;  ///< Unix seconds.
  FileId id;
  std::string version;  ///< Only from a store that has versions of its own.

  /// Differs once the file has been replaced or changed; empty if it is missing.
  [[nodiscard]] std::string stamp() const;
};

/// Whether a reader accepts that its file is appended to, as a log is.
enum class Growth { Forbidden, Allowed };

struct ExpectedFile {
  Path path;
  std::string version;  ///< Empty for the one that the current Look sees.
  Growth growth = Growth::Forbidden;
};

/// A turn at changing the small files that describe a folder, such as a checkpoint's state file.
class FolderUpdate {
 public:
  virtual ~FolderUpdate() = default;

  /// Replaces a file, durably.
  virtual void put(const Path& path, std::string_view content) = 0;
  /// The names that any process holds through Store::hold_name().
  virtual std::set<std::string> held_names() = 0;
  /// Settles and removes all that killed writers left, their holds among it.
  virtual void clear_killed_writes() = 0;
};

/// Keeps a name held until it is destroyed or its process dies.
class NameHold {
 public:
  virtual ~NameHold() = default;
};

/// Whether to settle a commit that a kill interrupted, which changes the folder's visible files.
enum class KilledCommits { Settle, Leave };

/// A place that keeps files: the local disks, or a bucket. All of tfkeep's I/O passes through here,
/// and asks for nothing that a bucket cannot do. Any thread may call it.
class Store {
 public:
  virtual ~Store() = default;

  /// Follows aliases.
  virtual FileStatus status(const Path& path) = 0;
  /// Call it before reporting a path as missing. A store may be denied even the sight of a file.
  virtual void throw_if_denied(const Path& /*path*/) {}
  /// The names in a folder, in byte order, without the store's own. Throws NotFound.
  virtual std::vector<std::string> list(const Path& folder) = 0;
  /// Whether `path` only points to another, as a symbolic link does.
  virtual bool is_alias(const Path& /*path*/) { return false; }
  /// The one spelling of `path`, which need not exist; empty if it cannot be found out.
  virtual Path real_path(const Path& path) { return normal_path(path); }

  /// Tells a regular file from the others that have had its name, also in another process.
  virtual std::string version_of(const FileStatus& status) { return status.stamp(); }
  /// Throws NotFound. If `version` is neither empty nor the file's, this or a read throws
  /// changed_file(). A store that cannot keep a replaced file open throws that for it too.
  virtual std::unique_ptr<File> open(const Path& path, std::string_view version) = 0;
  /// Opens a file that may have grown since FileStatus::version was `listed_version`, and may go on
  /// growing. The reader gets at least what it had then.
  virtual std::unique_ptr<File> open_growing(const Path& path,
                                             std::string_view /*listed_version*/) {
    return open(path, {});
  }

  // Hints, which let a slow store make few requests, and many at once.
  /// All the folders below this one will be listed during the current Look.
  virtual void will_walk(const Path& /*folder*/) {}
  /// These files will be read in this order, each from its start and for up to `bytes_each`.
  virtual void will_read(std::span<const ExpectedFile> /*files*/, std::uint64_t /*bytes_each*/) {}

  virtual std::unique_ptr<Output> begin_output(const Destination& destination) = 0;
  /// Creates a file that others read while it grows. It is durable once it is closed.
  virtual std::unique_ptr<Writer> open_log(const Path& path) = 0;
  /// Whether the file `name` below `folder` is as a commit left it, with this mark.
  virtual bool has_mark(const Path& folder, const Path& name, std::string_view mark) = 0;

  /// Calls `change` so that it reads and puts as if no other update or commit of the folder ran. A
  /// store that cannot make the others wait calls it again if one came between.
  virtual void update(const Path& folder, const std::function<void(FolderUpdate&)>& change) = 0;
  /// Holds the name that `choose` returns, as part of an update. Creates the folder if needed.
  virtual std::unique_ptr<NameHold> hold_name(
      const Path& folder, const std::function<std::string(FolderUpdate&)>& choose) = 0;
  /// Calls `look` and returns true, unless a commit in the folder is between two of its steps.
  virtual bool look_between_commits(const Path& /*folder*/, const std::function<void()>& look) {
    look();
    return true;
  }

  /// Call it before the files of a folder that match `pattern` are taken for a whole. Where a
  /// commit is slow, it waits for one that is under way, and throws if one has stopped halfway.
  /// With the pattern "", only a commit of the folder as a whole counts.
  virtual void await_commits(const Path& /*folder*/, const std::string& /*pattern*/) {}
  /// Whether there is such a commit of the whole folder, for those who must not wait.
  virtual bool is_unfinished(const Path& /*folder*/) { return false; }

  /// The `first` files of a folder are gone for good before the `others` go. One that is missing is
  /// no error.
  virtual void remove(std::span<const Path> first, std::span<const Path> others) = 0;
  enum class Contents { Spare, Remove };
  /// Tidies up, so it never fails. With Spare, only an empty folder goes.
  virtual void discard_folder(const Path& folder, Contents contents) noexcept = 0;
  /// Removes what this user's killed writers left in a folder, as far as that is cheap: it never
  /// waits and never fails. Returns the folder's names if it has had to list them.
  virtual std::vector<std::string> clear_killed_writes(const Path& folder,
                                                       KilledCommits commits) = 0;
};

/// The store of the path's scheme, or the local one. Throws Unsupported for an unknown scheme.
Store& store_of(const Path& path);
[[nodiscard]] bool is_local(const Path& path);

inline FileStatus status_of(const Path& path) { return store_of(path).status(path); }
inline bool is_file(const Path& path) { return status_of(path).kind == FileKind::Regular; }
inline bool is_folder(const Path& path) { return status_of(path).kind == FileKind::Folder; }
inline std::vector<std::string> names_in(const Path& folder) {
  return store_of(folder).list(folder);
}
/// With "p2" before "p10".
std::vector<std::string> names_by_number(const Path& folder);
[[nodiscard]] bool is_listing_denied(const Path& folder);
/// Nullopt for a missing folder, on a web server, or without the right to list.
std::optional<std::vector<std::string>> names_if_listable(const Path& folder);
inline std::unique_ptr<File> open_file(const Path& path) { return store_of(path).open(path, {}); }
inline std::unique_ptr<Output> begin_output(const Destination& destination) {
  return store_of(destination.path).begin_output(destination);
}
inline std::vector<std::string> clear_killed_writes(const Path& folder,
                                                    KilledCommits commits = KilledCommits::Settle) {
  return store_of(folder).clear_killed_writes(folder, commits);
}

inline void await_commits(const Path& folder, const std::string& pattern) {
  store_of(folder).await_commits(folder, pattern);
}
inline void throw_if_denied(const Path& path) { store_of(path).throw_if_denied(path); }

inline constexpr std::size_t most_files_ahead = 64;
inline constexpr std::uint64_t whole_files = UINT64_MAX;
/// Store::will_read() of the next few of `count` files, from `first` on. `file` is not called for
/// more than one if that is a local one.
void will_read(std::size_t first, std::size_t count,
               const std::function<ExpectedFile(std::size_t)>& file,
               std::uint64_t bytes_each = whole_files);

/// Calls `read` for each index below `count`, a few at once, where each makes small reads at
/// `place`.
void read_side_by_side(const Path& place, std::size_t count,
                       const std::function<void(std::size_t)>& read);

/// How long to wait between looks at `path` for news: `on_disk`, or longer where each is a request.
std::chrono::milliseconds time_between_looks(const Path& path, std::chrono::milliseconds on_disk);

/// Store::version_of() the file at `path`; empty unless it is a regular one.
std::string file_version(const Path& path, const FileStatus& status);
Error changed_file(const Path& path);
[[nodiscard]] bool is_changed_file(const Error& error);

/// Calls `read` again, a few times, while it throws changed_file().
template <class Read>
auto until_unchanged(const Read& read) {
  constexpr int most_attempts = 10;
  for (int attempt = 1;; ++attempt) {
    try {
      return read();
    } catch (const Error& error) {
      if (!is_changed_file(error) || attempt == most_attempts) throw;
    }
  }
}

/// Opens a file or pipe that a user named: "-" is stdin, and a folder is WrongKind. A reader that
/// must not mix two versions of its files gives the `version` that it began with.
std::unique_ptr<File> open_input(const Path& path, std::string_view version = {});

/// The whole of a small file, in its newest version if it changes meanwhile. Throws Unsupported
/// past `limit` bytes.
std::string read_file(const Path& path, std::uint64_t limit);

}  // namespace tfkeep::storage
