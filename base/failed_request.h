#pragma once

#include <tfkeep/error.h>

#include <string>

namespace tfkeep::inline base {

/// Whether a server has failed or refused. A disk that cannot be read is a finding about its files;
/// this says nothing about them, so it must not pass for damage or absence.
inline bool is_failed_request(const Error& error) {
  return error.code() == ErrorCode::Io && error.path().native().find("://") != std::string::npos;
}

}  // namespace tfkeep::inline base
