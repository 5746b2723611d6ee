#pragma once

#include <tfkeep/file.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace tfkeep::storage {

enum class FileKind { Missing, Regular, Folder, Other };

inline constexpr unsigned default_permissions = 0666;

struct FileStatus {
  FileKind kind = FileKind::Missing;
  std::uint64_t size = 0;
  unsigned permissions = default_permissions;
  double modified = 0;  ///< Unix seconds.
  /// Equal for two names of one file.
  std::pair<std::uint64_t, std::uint64_t> identity;
};

/// All of tfkeep's I/O passes this interface, so that tests can fail any call.
class FileSystem {
 public:
  using Path = std::filesystem::path;
  enum class Existing { Refuse, Replace };

  virtual ~FileSystem() = default;

  /// Opens a file, or a folder to lock it, for reading. Throws NotFound or Io.
  virtual std::unique_ptr<File> open(const Path& path) = 0;
  /// Creates a new file for writing; the umask applies. Throws AlreadyExists, NotFound or Io.
  virtual std::unique_ptr<File> create(const Path& path, unsigned permissions) = 0;
  /// Follows symbolic links.
  virtual FileStatus status(const Path& path) = 0;
  /// The names in a folder, in byte order.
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

/// The operating system's files, unless a test has replaced them.
FileSystem& file_system();
FileSystem& operating_system_files();

/// Makes file_system() return `replacement`, or the operating system's files again for null.
void replace_file_system(FileSystem* replacement);

std::unique_ptr<File> standard_input();
std::unique_ptr<File> standard_output();
/// Opens an existing pipe or device for writing.
std::unique_ptr<File> open_device(const std::filesystem::path& path);

/// Opens a file or pipe that a user named: "-" is stdin, and a folder is WrongKind.
std::unique_ptr<File> open_input(const std::filesystem::path& path);

/// The whole of a small file. Throws Unsupported past `limit` bytes.
std::string read_file(const std::filesystem::path& path, std::uint64_t limit);

/// The folder that holds `path`: "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

/// Creates a folder and its missing parents, durably.
void create_folders(const std::filesystem::path& folder);

/// Removes a file while cleaning up, where a failure would only hide the error that matters.
void discard(const std::filesystem::path& path) noexcept;

inline bool is_file(const std::filesystem::path& path) {
  return file_system().status(path).kind == FileKind::Regular;
}

inline bool is_folder(const std::filesystem::path& path) {
  return file_system().status(path).kind == FileKind::Folder;
}

}  // namespace tfkeep::storage
