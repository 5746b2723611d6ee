#pragma once

#include <cstdint>
#include <optional>

namespace tfkeep {

/// What a CSV file's content does not settle, or settles wrongly.
struct CsvOptions {
  /// If unset, one of comma, semicolon, tab and bar.
  std::optional<char> delimiter;
  /// The line that names the columns; 0 if there is none. If unset, the first below any title.
  std::optional<std::uint64_t> header_line;
  /// False for a file in which a double quote is ordinary text.
  bool quotes = true;
};

}  // namespace tfkeep
