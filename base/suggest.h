#pragma once

#include <tfkeep/error.h>

#include <span>
#include <string>
#include <string_view>

namespace tfkeep::inline base {

/// `did you mean "a" or "b"?`, from the names most like `typed`; empty if none is.
std::string did_you_mean(std::string_view typed, std::span<const std::string_view> names);

Error no_such_tensor(const std::filesystem::path& path, std::string_view typed,
                     std::span<const std::string_view> names);

}  // namespace tfkeep::inline base
