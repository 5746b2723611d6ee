#include "storage/local/file_version.h"

#include <fmt/core.h>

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
  return fmt::format("@{:x}:", mount_id(status.id.volume));
}

}  // namespace

bool is_disk_version(const FileStatus& status, std::string_view version) {
  const std::size_t at = version.find('@');
  if (status.kind != FileKind::Regular || version.substr(0, at) != size_and_time(status))
    return false;
  if (at == std::string_view::npos) return true;
  const std::string mount = mount_of(status);
  return !version.substr(at).starts_with(mount) ||
         version.substr(at + mount.size()) == std::to_string(status.id.number);
}

std::string disk_version(const FileStatus& status) {
  constexpr double coarsest_file_time = 2;
  if (std::abs(unix_seconds_now() - status.modified) > coarsest_file_time)
    return size_and_time(status);
  return size_and_time(status) + mount_of(status) + std::to_string(status.id.number);
}

}  // namespace tfkeep::storage
