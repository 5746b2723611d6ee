#pragma once

#include <tfkeep/error.h>

#include <string>
#include <string_view>

namespace tfkeep::inline base {

/// Throws InvalidArgument, whose message is the `rule` that an argument has broken.
inline void require(bool holds, std::string_view rule) {
  if (!holds) throw Error(ErrorCode::InvalidArgument, std::string(rule));
}

}  // namespace tfkeep::inline base
