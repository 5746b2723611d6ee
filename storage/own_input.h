#pragma once

// An output may replace its own input only if nothing is lost by that.

#include <tfkeep/error.h>

#include <filesystem>
#include <string>

#include "storage/file.h"

namespace tfkeep::storage {

/// Whether both name one regular file, however they are spelled or linked.
inline bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other) {
  const FileStatus status = file_system().status(one);
  return status.kind == FileKind::Regular &&
         status.identity == file_system().status(other).identity;
}

inline Error refusal_to_lose_input(const std::filesystem::path& input, const std::string& what) {
  return {ErrorCode::InvalidArgument, Location{input},
          "the output would replace this input, and " + what + " would be lost",
          "write to another name, and delete the input if it is no longer needed"};
}

}  // namespace tfkeep::storage
