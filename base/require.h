#pragma once

#include <tfkeep/error.h>

#include <string>
#include <string_view>
#include <utility>

namespace tfkeep::inline base {

/// Throws InvalidArgument, for a fault that lies in no file.
[[noreturn]] inline void refuse(std::string cause, std::string remedy = {}) {
  throw Error(ErrorCode::InvalidArgument, std::move(cause), std::move(remedy));
}

/// Refuses unless an argument keeps a `rule`. Where the message costs time to make, use refuse().
inline void require(bool holds, std::string_view rule) {
  if (!holds) refuse(std::string(rule));
}

}  // namespace tfkeep::inline base
