#pragma once

// The options --sort and --reverse, of a verb that prints a row for each tensor.

#include <algorithm>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "cli/command.h"
#include "cli/table.h"

namespace tfkeep::cli::ckpt {

/// Text, a number, or nothing.
using SortKey = std::variant<std::monostate, std::string, double>;

template <class Row>
struct SortColumn {
  std::string name;
  /// Numbers go from the largest down, so a column that is worst where it is least negates them.
  std::function<SortKey(const Row&)> key_of;
};

struct RowOrder {
  std::string column;
  bool reverse = false;

  template <class Row>
  void add_options(Command& verb, const std::vector<SortColumn<Row>>& columns,
                   const std::string& help) {
    std::vector<std::string> names;
    names.reserve(columns.size());
    for (const SortColumn<Row>& each : columns) names.push_back(each.name);
    verb.choice("--sort", column, names, help);
    verb.flag("--reverse", reverse, "The other way round; NaN still comes first");
  }

  /// Rows with equal keys, and all rows without --sort, keep their order.
  template <class Row>
  void sort(std::vector<Row>& rows, const std::vector<SortColumn<Row>>& columns) const {
    const auto chosen = std::ranges::find(columns, column, &SortColumn<Row>::name);
    if (chosen == columns.end()) {
      if (reverse) std::ranges::reverse(rows);
      return;
    }
    std::vector<SortKey> keys;
    keys.reserve(rows.size());
    for (const Row& row : rows) keys.push_back(chosen->key_of(row));
    std::vector<Row> sorted;
    sorted.reserve(rows.size());
    for (const std::size_t at : order_of(keys)) sorted.push_back(std::move(rows[at]));
    rows = std::move(sorted);
  }

  /// The places of `keys` in this order: NaN first, and those with nothing last.
  [[nodiscard]] std::vector<std::size_t> order_of(const std::vector<SortKey>& keys) const;
  /// Keeps a narrow terminal from leaving out the column to sort by: "MAX ABS" for "max-abs".
  void keep_in_view(std::vector<Table::Column>& columns) const;
};

}  // namespace tfkeep::cli::ckpt
