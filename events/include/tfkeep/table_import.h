#pragma once

#include <tfkeep/csv_options.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

struct LogTableOptions {
  /// If unset, the first of step, global_step, _step, iteration, iter and epoch that the table
  /// has, in any case. Without one, rows are numbered from 0.
  std::optional<std::string> step_column;
  std::vector<std::string> skipped_columns;
  /// Numbers are written as 0,5. The first rows of a file usually show that themselves.
  bool decimal_comma = false;
  /// Count a bad row and go on, instead of throwing.
  bool skip_bad_rows = false;
  /// The input is JSON Lines, even if it starts with other text.
  bool is_json = false;
  CsvOptions csv;
  /// A name that iconv knows; empty for UTF-8.
  std::string encoding;
  std::optional<std::int64_t> resume_step;  ///< As for a SummaryWriter.
  bool decimal_point = false;  ///< Numbers are written as 0.5, even between semicolons.
  /// The column that names the scalar in "value"; if unset, "tag" or "key". In a table without
  /// "value", its text goes before each column's name, as in "train/loss".
  std::optional<std::string> tag_column;
};

struct LogTableReport {
  std::uint64_t rows = 0;
  std::uint64_t scalars = 0;
  /// What the user should be told: which column gave the steps, and what was left out.
  std::vector<std::string> notes;
};

/// Logs the numbers of a CSV or JSON Lines table as scalars, each under its column's name; nested
/// JSON gives names such as "train/loss". "-" is stdin.
///
/// Both layouts of export_scalars() come back as they were: "wall_time" holds Unix seconds, "run" a
/// folder within `folder`, and "tag" with "value" one scalar. An empty cell, null or NA is no
/// point, and a column of text is left out with a note. One that mixes text and numbers is an
/// error.
///
/// A bad row throws, naming its line. A file is checked before any of it is logged, while the rows
/// of a pipe are logged as they arrive.
LogTableReport log_table(const std::filesystem::path& input, const std::filesystem::path& folder,
                         const LogTableOptions& options = {});

/// A value as log_table() reads it: a number, nan, inf, true or false, with any spaces around it.
/// Nullopt for other text, and for a number beyond a double's range.
std::optional<double> parse_scalar(std::string_view text);

}  // namespace tfkeep
