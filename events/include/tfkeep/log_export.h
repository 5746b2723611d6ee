#pragma once

#include <tfkeep/event_log.h>

#include <cstdint>
#include <filesystem>
#include <optional>

namespace tfkeep {

struct ExportScalarsOptions {
  enum class Format { Csv, JsonLines };

  /// If unset, a name that ends in ".jsonl" or ".ndjson" gives JSON Lines, and ".csv" or none, CSV.
  std::optional<Format> format;
  /// A row for each step of a run, in order, with a column for each tag; a step that a tag repeats
  /// takes another row. Otherwise a row for each point, in file order.
  bool wide = false;
  /// Leave out the apostrophe before CSV text that a spreadsheet would run as a formula.
  bool raw = false;
  /// Escape the control characters in names.
  bool for_terminal = false;
  bool replace = false;
};

struct ExportScalarsReport {
  std::uint64_t points = 0;
  std::uint64_t guarded_cells = 0;  ///< That got an apostrophe.
};

/// Writes every scalar of `log` as a table with the columns run, tag, step, wall_time and value.
/// Numbers parse back to the same bits. The output is whole or absent; "-" is stdout.
ExportScalarsReport export_scalars(const EventLog& log, const std::filesystem::path& output,
                                   const ExportScalarsOptions& options = {});

/// Every scalar of a log in memory, in export_scalars()'s order.
struct ScalarColumns {
  std::vector<std::string> run_names, tag_names;
  /// Vectors with an element for each point: int32 indices of those names, int64, and two float64.
  Tensor runs, tags, steps, wall_times, values;
};
ScalarColumns scalar_columns(const EventLog& log);

}  // namespace tfkeep
