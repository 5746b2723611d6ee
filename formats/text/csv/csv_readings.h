#pragma once

// The ways in which the start of a file can be read as a table. csv_layout.h is the interface.

#include <tfkeep/csv_options.h>

#include <optional>
#include <vector>

#include "formats/text/csv/csv_sample.h"

namespace tfkeep::formats {

/// Which rows have the header's width. Only a file with bad rows is read by less than EveryRow.
enum class Fit { HeaderAlone, NextRow, EveryRow };

struct CsvReading {
  CsvSample sample;
  std::size_t header = 0;  ///< In `sample.rows`. Without a header, the first row of data.
  Fit fit = Fit::EveryRow;
  /// An earlier row that could be the header just as well.
  std::optional<std::size_t> other_header;

  /// The header and the rows below it.
  [[nodiscard]] SampleRows table() const { return SampleRows(sample.rows).subspan(header); }
};

enum class TableSuffix { None, Csv, Tsv, Other };

/// The start of a file, and what is known about it from outside.
struct CsvStart {
  std::string_view text;
  bool is_whole = false;
  CsvOptions options;
  std::uint64_t from_line = 1;
  TableSuffix suffix = TableSuffix::None;
  bool has_decimal_commas = false;

  [[nodiscard]] CsvSample sample(char delimiter, CsvPadding padding = CsvPadding::None) const;
};

/// The readings that fit, one for each delimiter. If nothing splits the rows there is one, of a
/// single column, and only that one may have no rows.
std::vector<CsvReading> list_readings(const CsvStart& start);

}  // namespace tfkeep::formats
