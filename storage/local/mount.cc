#include "storage/local/mount.h"

#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "storage/local/disk.h"

namespace tfkeep::storage {
namespace {

std::string name_of_this_boot() {
  if (std::string id; std::ifstream("/proc/sys/kernel/random/boot_id") >> id) return id;
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return host;
}

}  // namespace

bool is_on_local_disk(const std::filesystem::path& path) {
  constexpr std::uint32_t zfs_magic = 0x2fc12fc1;
  constexpr std::uint32_t local_kinds[] = {EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                           F2FS_SUPER_MAGIC,     TMPFS_MAGIC,     zfs_magic,
                                           OVERLAYFS_SUPER_MAGIC};
  struct statfs status{};
  return statfs(path.c_str(), &status) == 0 &&
         std::ranges::count(local_kinds, static_cast<std::uint32_t>(status.f_type)) != 0;
}

std::optional<std::uint64_t> fuse_device_of(const std::filesystem::path& path) {
  struct statfs status{};
  if (statfs(path.c_str(), &status) != 0)
    return path != folder_of(path) ? fuse_device_of(folder_of(path)) : std::nullopt;
  if (status.f_type != FUSE_SUPER_MAGIC) return std::nullopt;
  return disk().status(path).id.volume;
}

std::uint32_t mount_id(std::uint64_t device) {
  static const std::size_t boot = std::hash<std::string>()(name_of_this_boot());
  return static_cast<std::uint32_t>(std::hash<std::string>()(fmt::format("{} {}", boot, device)));
}

}  // namespace tfkeep::storage
