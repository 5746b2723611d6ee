#include "storage/local/file_version.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <cmath>

#include "base/clock.h"
#include "storage/local/mount.h"

// A version is "SIZE TIME". Two writes in quick succession can leave equal times, so a fresh file's
// version goes on with "@MOUNT:INODE". Inode numbers count only there, because a FUSE mount may
// renumber its files during a long read, and each machine may number them differently.

namespace tfkeep::storage {
namespace {

std::string size_and_time(const FileStatus& status) {
  return fmt::format("{} {}", status.size, status.modified);
}

std::string mount_of(const FileStatus& status) {
  return fmt::format("@{:x}:", mount_id(status.identity.first));
}

bool is_version(const FileStatus& status, std::string_view version) {
  const std::size_t at = version.find('@');
  if (status.kind != FileKind::Regular || version.substr(0, at) != size_and_time(status))
    return false;
  if (at == std::string_view::npos) return true;
  const std::string mount = mount_of(status);
  return !version.substr(at).starts_with(mount) ||
         version.substr(at + mount.size()) == std::to_string(status.identity.second);
}

}  // namespace

std::string file_version(const FileStatus& status) {
  if (status.kind != FileKind::Regular) return {};
  constexpr double coarsest_file_time = 2;
  if (std::abs(unix_seconds_now() - status.modified) > coarsest_file_time)
    return size_and_time(status);
  return size_and_time(status) + mount_of(status) + std::to_string(status.identity.second);
}

std::unique_ptr<File> open_version(const std::filesystem::path& path, const std::string& version) {
  std::unique_ptr<File> file = open_input(path);
  // Looking after opening leaves no moment in which another file could be taken for this one.
  if (version.empty() || is_version(file_system().status(path), version)) return file;
  throw Error(ErrorCode::Io, Location{path},
              "the file was replaced or changed after the reading began",
              "open it again to read the new content");
}

}  // namespace tfkeep::storage
