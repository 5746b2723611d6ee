#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace tfkeep::storage {

/// Whether `path` lies on a disk or in the memory of this machine, so that every process that
/// reaches it directly sees the same locks. False for NFS, FUSE and any kind that is not known.
bool is_on_local_disk(const std::filesystem::path& path);

/// The device of the FUSE mount, such as a bucket's, on which `path` lies or would be made.
std::optional<std::uint64_t> fuse_device_of(const std::filesystem::path& path);

/// Names a mounted file system until its machine restarts. Locks and inode numbers can be trusted
/// only within one mount. `device` is a FileId's volume.
std::uint32_t mount_id(std::uint64_t device);

}  // namespace tfkeep::storage
