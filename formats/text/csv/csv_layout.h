#pragma once

#include <tfkeep/csv_options.h>

#include <string>
#include <vector>

#include "formats/text/csv/csv_scan.h"

namespace tfkeep::formats {

/// How a CSV file is laid out.
struct CsvLayout {
  CsvDialect dialect;
  /// An unnamed column is "column_N", counted from 1.
  std::vector<std::string> names;
  /// The cells as they stand, to find a row that repeats them; empty if an option chose the header.
  std::vector<std::string> header;
  /// A row may stop after this many cells: the columns past them are unnamed.
  std::size_t least_width = 0;
  std::size_t title_rows = 0;        ///< Rows above the header that are not blank.
  std::uint64_t underline_line = 0;  ///< Of the dashes below the header, if there are any.
  char decimal_mark = '\0';          ///< If it was given, or the first rows leave no doubt.
  bool is_header_assumed = false;    ///< It is the first row, and nothing else speaks for it.
  bool is_numeric = false;           ///< The first rows are numbers alone, so "# end" is no row.
  bool keeps_empty_lines = false;    ///< Above the last value of a single column, as missing ones.
  std::size_t data_offset = 0;
  std::uint64_t data_line = 1;
};

/// A file that is to be read as a table.
struct CsvInput {
  Path path;
  CsvOptions options;
  std::optional<char> decimal_mark;
  bool is_live = false;  ///< More rows may be slow to come, so a header and one row can be enough.
};

/// The only layout that fits `text`, the start of a file or all of it; nullopt if a longer
/// start is needed. Throws if several fit, showing them and naming the option that chooses.
std::optional<CsvLayout> find_csv_layout(std::string_view text, bool is_whole,
                                         const CsvInput& input);

}  // namespace tfkeep::formats
