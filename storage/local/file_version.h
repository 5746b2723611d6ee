#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "storage/local/disk.h"

namespace tfkeep::storage {

/// See Store::version_of().
std::string disk_version(const FileStatus& status);
bool is_disk_version(const FileStatus& status, std::string_view version);

}  // namespace tfkeep::storage
