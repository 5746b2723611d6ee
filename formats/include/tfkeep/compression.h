#pragma once

#include <string_view>

namespace tfkeep {

/// What wraps a whole file.
enum class Compression { None, Gzip, Zlib };

/// "none", "gzip" or "zlib".
constexpr std::string_view compression_name(Compression compression) {
  constexpr std::string_view names[] = {"none", "gzip", "zlib"};
  return names[static_cast<int>(compression)];
}

/// Levels run from 1, the fastest, to 9, the smallest.
inline constexpr int default_compression_level = 6;

}  // namespace tfkeep
