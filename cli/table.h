#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cli/output.h"

namespace tfkeep::cli {

/// How many terminal columns UTF-8 text takes.
std::size_t display_width(std::string_view text);

/// Prints a line of prose, which a terminal gets broken between words.
void print_sentence(std::string_view text, Style style = Style::Plain);

/// Aligned columns on stdout. Cells are escaped for the terminal. A pipe or a file gets them all,
/// whole; a terminal gets as much as fits its width.
class Table {
 public:
  enum class Fit {
    Left,
    Right,
    Shorten  ///< Left-aligned, and shortened by short_names() if there is no room.
  };
  struct Column {
    std::string title;
    Fit fit = Fit::Left;
    /// Unless 0, it may be left out to make room for names. The highest goes first.
    int spare = 0;
  };

  explicit Table(std::vector<Column> columns);

  /// Takes one cell for each column.
  void add_row(const std::vector<std::string>& cells, Style style = Style::Plain);
  void print() const;

 private:
  [[nodiscard]] std::vector<bool> columns_that_fit(std::size_t room) const;
  /// 0 for a column that is left out.
  [[nodiscard]] std::vector<std::size_t> fitted_widths(std::size_t room) const;
  [[nodiscard]] std::vector<std::string_view> cells_of(std::size_t column) const;

  std::vector<Column> columns_;
  std::vector<std::size_t> widths_;
  std::string cells_;  // Each ends in a tab; one string keeps a million rows small.
  std::vector<Style> row_styles_;
};

}  // namespace tfkeep::cli
