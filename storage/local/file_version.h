#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "storage/file.h"

namespace tfkeep::storage {

/// Tells a file from the others that have had its name. It is text, so that it can be sent to
/// another process or machine. Empty unless `status` is a regular file's.
std::string file_version(const FileStatus& status);

/// open_input(), for a reader that must not mix two versions of its files. Throws Io if the file is
/// no longer `version`, unless that is empty.
std::unique_ptr<File> open_version(const std::filesystem::path& path, const std::string& version);

}  // namespace tfkeep::storage
