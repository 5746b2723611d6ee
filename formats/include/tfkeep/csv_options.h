#pragma once

#include <cstdint>
#include <optional>

namespace tfkeep {

/// What a CSV file's content does not settle.
struct CsvOptions {
  /// If unset, the one of comma, semicolon, tab, bar and space that fits.
  std::optional<char> delimiter;
  /// The line that names the columns; 0 if there is none. If unset, the first full row.
  std::optional<std::uint64_t> header_line;
  /// False for a file in which a double quote is ordinary text. If unset, quotes enclose cells, but
  /// one that encloses what could be whole rows of TSV is an error.
  std::optional<bool> quotes;
  /// Inside quotes, a quote is written \" and a backslash \\, as Spark does.
  bool backslash_escapes = false;
  /// How many rows the header has, with units or pandas' levels. The first names the columns; if it
  /// does not tell them apart, the lower ones are added, as in "price/mean".
  std::uint64_t header_rows = 1;
};

}  // namespace tfkeep
