#pragma once

#include <cstdint>
#include <filesystem>

namespace tfkeep::storage {

/// Whether `path` lies on a disk or in the memory of this machine, so that every process that
/// reaches it directly sees the same locks. False for NFS, FUSE and any kind that is not known.
bool is_on_local_disk(const std::filesystem::path& path);

/// Names a mounted file system until its machine restarts. Locks and inode numbers can be trusted
/// only within one mount. `device` is a FileId's volume.
std::uint32_t mount_id(std::uint64_t device);

}  // namespace tfkeep::storage
