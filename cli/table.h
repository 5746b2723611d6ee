#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cli/output.h"

namespace tfkeep::cli {

/// How many terminal columns UTF-8 text takes.
std::size_t display_width(std::string_view text);

/// Aligned columns on stdout. Cells are escaped for the terminal.
class Table {
 public:
  enum class Fit {
    Left,
    Right,
    Shorten  ///< Left-aligned, and cut in the middle if a terminal is too narrow for the table.
  };
  struct Column {
    std::string title;
    Fit fit = Fit::Left;
  };

  explicit Table(std::vector<Column> columns);

  /// Takes one cell for each column.
  void add_row(const std::vector<std::string>& cells, Style style = Style::Plain);
  void print() const;

 private:
  [[nodiscard]] std::vector<std::size_t> fitted_widths() const;

  std::vector<Column> columns_;
  std::vector<std::size_t> widths_;
  std::string cells_;  // Each ends in a tab; one string keeps a million rows small.
  std::vector<Style> row_styles_;
};

}  // namespace tfkeep::cli
