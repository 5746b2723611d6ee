#include "formats/csv_sample.h"

#include <algorithm>
#include <map>

#include "formats/cell_text.h"

namespace tfkeep {
namespace {

std::string_view cell_of(const SampleRow& row, std::size_t column) {
  return column < row.cells.size() ? trimmed(row.cells[column]) : std::string_view();
}

/// The shape that a column's cells share, those that are missing aside; Word if they differ.
CellShape shape_of_column(SampleRows rows, std::size_t column) {
  CellShape common = CellShape::Missing;
  for (const SampleRow& row : rows) {
    const CellShape shape = shape_of(cell_of(row, column));
    if (shape == CellShape::Missing) continue;
    if (shape == CellShape::Word || (common != CellShape::Missing && shape != common))
      return CellShape::Word;
    common = shape;
  }
  return common;
}

bool has_number(const SampleRow& row) {
  return std::ranges::any_of(row.cells, [](const std::string& cell) {
    return shape_of(cell) == CellShape::Number || shape_of(cell) == CellShape::Date;
  });
}

/// In how many columns the first row has a word above numbers or dates, or a date above numbers.
std::size_t count_names(SampleRows rows) {
  std::size_t count = 0;
  for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
    const CellShape top = shape_of(rows[0].cells[column]);
    if (top != CellShape::Word && top != CellShape::Date) continue;
    const CellShape below = shape_of_column(rows.subspan(1), column);
    count += below != top && (below == CellShape::Number || below == CellShape::Date) ? 1 : 0;
  }
  return count;
}

bool is_year(std::string_view cell) {
  return cell.size() == 4 && cell >= "1700" && cell <= "2200" &&
         shape_of(cell) == CellShape::Number;
}

/// Whether a row's numbers are the 0, 1, 2 that pandas writes as names, or a longer 1, 2, 3.
bool counts_up(const SampleRow& row) {
  std::vector<std::string_view> numbers;
  for (const std::string& cell : row.cells) {
    if (shape_of(cell) == CellShape::Number) numbers.push_back(trimmed(cell));
  }
  const std::size_t first = numbers.size() > 2 && numbers[0] == "1" && numbers.size() < row.filled;
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    if (numbers[at] != std::to_string(first + at)) return false;
  }
  return numbers.size() > 1 || numbers.size() == row.filled;
}

/// Whether the first row's cell in a column could as well be one of the values below it.
bool is_like_its_column(SampleRows rows, std::size_t column) {
  const std::string_view top = cell_of(rows[0], column);
  const CellShape shape = shape_of(top);
  const SampleRows below = rows.subspan(1);
  if (shape == CellShape::Word) {
    // A label recurs often; a column's name, among free text, only by chance.
    return std::ranges::count_if(below, [&](const SampleRow& row) {
             return cell_of(row, column) == top && row.cells.back() != rows[0].cells.back();
           }) > std::max<std::ptrdiff_t>(std::ssize(below) / 8, 1);
  }
  // Neither "25%" above plain numbers nor "128" above fractions is one of them.
  const auto form_of = [](std::string_view cell) {
    return std::pair(cell.ends_with('%'), cell.find_first_of(".,") != std::string_view::npos);
  };
  if (std::ranges::none_of(below, [&](const SampleRow& row) {
        return !cell_of(row, column).empty() && form_of(cell_of(row, column)) == form_of(top);
      }))
    return false;
  const bool names_a_year = is_year(top) && !std::ranges::all_of(below, [&](const SampleRow& row) {
                              return is_year(cell_of(row, column));
                            });
  return shape != CellShape::Missing && !names_a_year && shape_of_column(below, column) == shape;
}

/// The size of a block of notes, such as "Date,2024-01-01", that a blank row parts from a table
/// with more columns; 0 if there is none.
std::size_t count_notes(SampleRows rows) {
  if (cell_of(rows[0], 0).empty()) return 0;  // A header whose first column has no name.
  std::size_t most_filled = 0;
  for (std::size_t at = 1; at < rows.size(); ++at) {
    most_filled = std::max(most_filled, rows[at - 1].filled);
    if (rows[at].line > rows[at - 1].next_line && rows[at].filled > most_filled &&
        count_names(rows.subspan(at)) != 0) {
      return at;
    }
  }
  return 0;
}

}  // namespace

CsvSample::CsvSample(std::string_view start, bool is_whole, CsvDialect given,
                     std::uint64_t from_line)
    : dialect(given) {
  std::string copy(start);
  if (is_whole) copy += '\n';
  const std::size_t size = copy.size();
  copy.append(TextStream::padding, '\0');
  CsvIndex index;
  index_csv({copy.data(), size}, dialect, index);
  // Keeps whole rows, and only as many as take little memory.
  std::size_t kept = 0;
  for (std::size_t at = 0; at < index.ends.size() && kept < most_csv_columns && !is_too_wide;
       ++at) {
    is_too_wide = at - kept >= most_csv_columns;
    if (index.ends[at] >= CsvIndex::row_end && !is_too_wide) kept = at + 1;
  }
  index.ends.resize(kept);
  has_open_quote = index.ends_inside_quotes;
  CsvRowCursor cursor({copy.data(), size}, dialect, index, 1);
  std::map<std::size_t, std::size_t> widths;
  std::size_t begin = 0;
  for (Array<CsvCell> cells; rows.size() < sampled_rows && cursor.next(cells); cells.clear()) {
    const bool starts_with_quote = copy[std::exchange(begin, cursor.offset())] == '"';
    if (cursor.line() < from_line || are_blank(copy.data(), cells)) continue;
    SampleRow& row = rows.emplace_back(SampleRow{.line = cursor.line(),
                                                 .next_line = cursor.next_line(),
                                                 .end = std::min(cursor.offset(), start.size()),
                                                 .starts_with_quote = starts_with_quote});
    for (const CsvCell& cell : cells) {
      row.cells.push_back(copy.substr(cell.begin, cell.size));
      row.filled += are_blank(copy.data(), {&cell, 1}) ? 0 : 1;
    }
    const bool is_comment = row.cells[0].starts_with('#') && widths.empty();
    if (!cursor.has_stray_quote() && !is_comment) ++widths[cells.size()];
  }
  if (widths.empty() && !rows.empty() && rows[0].cells[0].starts_with('#'))
    widths[rows[0].cells.size()] = rows.size();
  for (const auto& [each, count] : widths) {
    if (count >= agreeing) std::tie(width, agreeing) = std::pair(each, count);
  }
}

/// Taking a header for a title would lose a row of data, so the row below a title must stand apart
/// from the data, or from the title.
std::optional<std::size_t> count_titles(const CsvSample& sample) {
  const SampleRows rows = sample.rows;
  if (const std::size_t notes = count_notes(rows); notes != 0) return notes;
  const auto is_comment = [](const SampleRow& row) { return row.cells[0].starts_with('#'); };
  // A header may start with "#" too, but then has the table's width and data below it.
  const auto body = std::ranges::find_if_not(rows, is_comment);
  if (body != rows.begin() && body != rows.end() && sample.width > 1) {
    const auto comments = static_cast<std::size_t>(body - rows.begin());
    const bool names_follow = !has_number(*body) && count_names(rows.subspan(comments)) != 0;
    const auto fills_table = [&](const SampleRow& row) { return row.filled == sample.width; };
    if (!names_follow && std::all_of(rows.begin(), body, fills_table)) return 0;
    if (body->cells.size() == sample.width && body->filled > 1)
      return comments - (body[-1].filled == sample.width && !names_follow ? 1 : 0);
  }
  const auto is_title = [&](const SampleRow& row) {
    if (row.cells.size() >= sample.width) return row.filled == 1 && !row.cells[0].empty();
    // R writes a header with one name too few, but never a blank line below it.
    const bool has_gap_below = &row != &rows.back() && (&row)[1].line > row.next_line;
    return row.filled == 1 || row.cells.size() + 1 < sample.width || has_gap_below;
  };
  const auto header = std::ranges::find_if_not(rows, is_title);
  if (sample.width == 1 || header == rows.begin() || header == rows.end()) return 0;
  const bool is_set_apart = header->line > header[-1].next_line;
  const bool has_names_only =
      !has_number(*header) && std::any_of(header + 1, rows.end(), has_number);
  if (is_set_apart || has_names_only) return header - rows.begin();
  if (has_number(*header) && rows[0].cells.size() >= sample.width) return 0;
  return std::nullopt;
}

bool starts_with_data(SampleRows rows) {
  const SampleRow& first = rows[0];
  if (std::ranges::any_of(first.cells, lone_mark)) return true;
  bool is_alike = false;
  std::size_t numbers = 0;
  for (std::size_t column = 0; column < first.cells.size() && !is_alike; ++column) {
    is_alike = is_like_its_column(rows, column);
    numbers += shape_of(first.cells[column]) == CellShape::Number ? 1 : 0;
  }
  return (is_alike || numbers == first.filled) && !counts_up(first) && count_names(rows) == 0;
}

bool is_unlike_data(SampleRows rows) {
  std::vector<SampleRow> distinct{rows[0]};
  // A joined file's byte-order mark spoils a repeat's first cell.
  std::ranges::copy_if(rows, std::back_inserter(distinct), [&](const SampleRow& row) {
    return !row.cells.back().ends_with(rows[0].cells.back()) ||
           !row.cells[0].ends_with(rows[0].cells[0]);
  });
  return count_names(distinct) != 0;
}

bool has_second_header(SampleRows rows) {
  return rows.size() >= 4 && !has_number(rows[1]) && count_names(rows.subspan(1)) > 1;
}

bool has_rule(SampleRows rows, char delimiter) {
  if (rows.size() < 2 || rows[0].filled < 2) return false;
  std::string line;
  for (const std::string& cell : rows[1].cells) line += cell;
  if (line.find_first_not_of("-+: ") != std::string::npos || line.find("--") == std::string::npos)
    return false;
  // Elsewhere than between bars, "--" is a common way to write a missing value.
  for (std::size_t column = 0; delimiter != '|' && column < rows[0].cells.size(); ++column) {
    if (cell_of(rows[1], column).size() < std::min<std::size_t>(cell_of(rows[0], column).size(), 3))
      return false;
  }
  return true;
}

bool has_row_names(SampleRows rows) {
  return rows.size() > 1 && rows[0].starts_with_quote &&
         std::ranges::all_of(rows.subspan(1), [&](const SampleRow& row) {
           return row.starts_with_quote && row.cells.size() == rows[0].cells.size() + 1 &&
                  row.cells[0] == std::to_string(&row - rows.data()) && !row.cells.back().empty();
         });
}

bool pads_every_delimiter(SampleRows rows, char delimiter) {
  const auto is_padded = [&](const std::string& cell) {
    // Only a quoted cell holds the delimiter, and its quote may come without a space.
    return cell.starts_with(' ') || cell.empty() || cell.find(delimiter) != std::string::npos;
  };
  return rows[0].cells.size() > 1 && rows[0].cells[1].starts_with(' ') &&
         std::ranges::all_of(rows, [&](const SampleRow& row) {
           return std::all_of(row.cells.begin() + 1, row.cells.end(), is_padded);
         });
}

bool has_only_numbers(SampleRows rows) {
  for (std::size_t column = 0; column < rows.back().cells.size(); ++column) {
    if (shape_of_column(rows.subspan(1), column) != CellShape::Number) return false;
  }
  return true;
}

char decimal_mark_of(SampleRows rows) {
  char found = '\0';
  for (const SampleRow& row : rows.subspan(1)) {
    for (const std::string& cell : row.cells) {
      const char mark = has_doubtful_mark(cell) ? '\0' : lone_mark(cell);
      if (mark != '\0' && std::exchange(found, mark) == (mark == '.' ? ',' : '.')) return '\0';
    }
  }
  return found;
}

}  // namespace tfkeep
