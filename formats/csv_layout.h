#pragma once

#include <tfkeep/csv_options.h>

#include <filesystem>
#include <string>
#include <vector>

#include "formats/csv_scan.h"

namespace tfkeep {

/// How a CSV file is laid out.
struct CsvLayout {
  CsvDialect dialect;
  /// An unnamed column is "column_N", counted from 1.
  std::vector<std::string> names;
  /// The cells as they stand, if a row that repeats them cannot be data; else empty.
  std::vector<std::string> header;
  /// A row may stop after this many cells: the columns past them are unnamed.
  std::size_t least_width = 0;
  std::size_t title_rows = 0;   ///< Rows above the header that are not blank.
  std::uint64_t rule_line = 0;  ///< Of the dashes that underline the header, if any do.
  char decimal_mark = '\0';     ///< If a comma may be one, and the first rows leave no doubt.
  std::size_t data_offset = 0;
  std::uint64_t data_line = 1;
};

/// Works out the layout from the start of a file, or from all of it if `is_whole`. Returns nullopt
/// if it needs a longer start. Throws where the content is ambiguous, naming the option to use.
/// If more rows may be slow to come (`is_live`), two are enough.
std::optional<CsvLayout> find_csv_layout(std::string_view start, bool is_whole,
                                         const CsvOptions& options,
                                         const std::filesystem::path& path, bool is_live = false);

}  // namespace tfkeep
