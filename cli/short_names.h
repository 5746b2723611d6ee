#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep::cli {

/// Each of `names`, with "…" for what is left out to make it at most `width` wide. What tells it
/// from the others goes last, and different names stay different: if need be, by a number, as in
/// "a…z#2". The names must be UTF-8.
std::vector<std::string> short_names(const std::vector<std::string_view>& names, std::size_t width);

}  // namespace tfkeep::cli
