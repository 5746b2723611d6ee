#pragma once

// The first rows of a CSV file, and what they look like. csv_layout.h is the interface.

#include <span>
#include <string>
#include <vector>

#include "formats/text/csv/csv_scan.h"

namespace tfkeep::formats {

/// How many rows below a header show what its columns hold.
inline constexpr std::size_t sampled_rows = 50;
inline constexpr std::size_t most_csv_columns = 1'000'000;

struct SampleRow {
  std::vector<std::string> cells;
  std::size_t used = 0;  ///< How many cells there are up to the last that is not blank.
  std::uint64_t line = 0;
  std::uint64_t next_line = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
  bool starts_with_hash = false;
  bool is_comment = false;  ///< Starts with "# ", which "#id,name" does not.
  bool starts_with_quote = false;
  bool follows_blank_row = false;
  bool is_padded = true;  ///< As "a, b, c" is, with a space after each delimiter.
};
using SampleRows = std::span<const SampleRow>;

/// The rows of `start` that are not blank, as one dialect splits them.
struct CsvSample {
  CsvSample(std::string_view start, bool is_whole, CsvDialect given, std::uint64_t from_line);

  /// Takes the comments out of `rows` that stand between or below rows of numbers alone.
  void drop_comments_among_numbers();

  CsvDialect dialect;
  std::vector<SampleRow> rows;
  bool is_numeric = false;  ///< Found by drop_comments_among_numbers().
  bool has_open_quote = false;
  bool is_too_wide = false;  ///< The row after `rows` is.
};

/// Whether a cell of the row is a number or a date.
bool has_number(const SampleRow& row);

// Each of these takes rows that start with a possible header.

/// In how many columns the header has a word above numbers or dates, or a date above numbers. Data
/// does not look like that.
std::size_t count_names(SampleRows rows);
/// Whether the header has such a name and no number, or its numbers are a series of names.
bool has_only_names(SampleRows rows);
/// Whether the header is a comment with one word for each column of numbers, as savetxt writes.
bool has_numpy_header(SampleRows rows);
/// Whether the header could as well be one of the rows below it.
bool looks_like_data(SampleRows rows);
/// Whether the header is underlined with dashes, as SQL shells and Markdown do.
bool is_underlined(SampleRows rows, char delimiter);
/// Whether each row starts with a cell that the header has no name for, as R writes them. Unless
/// the header `is_known`, it must not be a title.
bool has_row_names(SampleRows rows, char delimiter, bool is_known);
/// Whether there are numbers below the header, and no words.
bool has_only_numbers(SampleRows rows);
/// The decimal mark, if the numbers show one and only one beyond doubt; else '\0'.
char decimal_mark_of(SampleRows rows, char delimiter);

}  // namespace tfkeep::formats
