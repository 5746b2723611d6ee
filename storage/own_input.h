#pragma once

// An output may replace its own input only if nothing is lost by that.

#include <tfkeep/error.h>

#include <string>

#include "storage/store.h"

namespace tfkeep::storage {

/// Whether both name one regular file, however they are spelled or linked.
inline bool is_same_file(const Path& one, const Path& other) {
  const FileStatus status = status_of(one);
  return status.kind == FileKind::Regular && status.id == status_of(other).id;
}

inline Error refusal_to_lose_input(const Path& input, const std::string& what) {
  return {ErrorCode::InvalidArgument, Location{input},
          "the output would replace this input, and " + what + " would be lost",
          "write to another name, and delete the input if it is no longer needed"};
}

}  // namespace tfkeep::storage
