#pragma once

#include <tfkeep/table_import.h>

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "formats/text/csv/csv_layout.h"

namespace tfkeep::events {

struct NamedCell {
  std::string_view name;
  std::string_view text;   ///< Empty if the value is missing.
  bool is_string = false;  ///< JSON put it in quotes.
};

struct TableVisitor {
  std::function<void(const formats::CsvLayout&)> on_layout;  ///< Before the rows of CSV.
  std::function<void(std::span<const NamedCell> cells, std::uint64_t line)> on_row;
  std::function<void(const formats::BadRow&)> on_bad_row;
};

/// Passes the rows of CSV or JSON, whichever the content is, in order and as soon as they arrive.
/// Returns notes on the rows that were no data.
std::vector<std::string> read_table_rows(std::shared_ptr<File> file, const LogTableOptions& options,
                                         const TableVisitor& visitor);

/// The keys of all the rows of a JSON file, which must not be a pipe. Empty for CSV, whose first
/// row has every name.
std::vector<std::string> list_json_keys(const std::shared_ptr<File>& file,
                                        const LogTableOptions& options);

/// The one that `options` names, if any.
std::optional<char> decimal_mark_in(const LogTableOptions& options);

}  // namespace tfkeep::events
