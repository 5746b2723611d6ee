#pragma once

// The first rows of a CSV file, and what they say about its header. csv_layout.h is the interface.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "formats/csv_scan.h"

namespace tfkeep {

inline constexpr std::size_t sampled_rows = 50;
inline constexpr std::size_t most_csv_columns = 1'000'000;

struct SampleRow {
  std::vector<std::string> cells;
  std::size_t filled = 0;  ///< How many cells are not blank.
  std::uint64_t line = 0;
  std::uint64_t next_line = 0;
  std::size_t end = 0;
  bool starts_with_quote = false;
};
using SampleRows = std::span<const SampleRow>;

/// The first rows that are not blank, as one delimiter splits them.
struct CsvSample {
  CsvSample(std::string_view start, bool is_whole, CsvDialect given, std::uint64_t from_line);

  CsvDialect dialect;
  std::vector<SampleRow> rows;
  std::size_t width = 1;  ///< The most common.
  std::size_t agreeing = 0;
  bool has_open_quote = false;
  bool is_too_wide = false;  ///< The row after `rows` is.
};

/// How many rows stand above the header; nullopt if the first may be a title or the header.
std::optional<std::size_t> count_titles(const CsvSample& sample);

// Each of these takes rows that start with the header.

/// Whether the header is more like the rows below it than like their names.
bool starts_with_data(SampleRows rows);
/// Whether the header has a word above numbers or dates, its own repeats aside.
bool is_unlike_data(SampleRows rows);
/// Whether the row below the header has words above several columns of numbers, as units do.
bool has_second_header(SampleRows rows);
/// Whether the header is underlined with dashes, as SQL shells and Markdown do.
bool has_rule(SampleRows rows, char delimiter);
/// Whether each row starts with a number that the header has no name for, as R writes them.
bool has_row_names(SampleRows rows);
/// True of "a, b, c", where the space belongs to the delimiter and not to the cell.
bool pads_every_delimiter(SampleRows rows, char delimiter);
/// Whether there are rows below the header, and each column of them holds numbers.
bool has_only_numbers(SampleRows rows);
/// The decimal mark, if the numbers show one and only one beyond doubt; else '\0'.
char decimal_mark_of(SampleRows rows);

}  // namespace tfkeep
