#include "formats/text/csv/csv_sample.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <functional>
#include <optional>

#include "formats/text/cell_text.h"

namespace tfkeep::formats {
namespace {

std::string_view cell_of(const SampleRow& row, std::size_t column) {
  return column < row.cells.size() ? trimmed(row.cells[column]) : std::string_view();
}

SampleRows below_header(SampleRows rows) {
  return rows.subspan(1, std::min(rows.size() - 1, sampled_rows));
}

/// The shape that a column's cells share, those that are missing aside; Word if they differ.
CellShape shape_below(SampleRows rows, std::size_t column) {
  const std::vector<std::string>& names = rows[0].cells;
  CellShape common = CellShape::Missing;
  for (const SampleRow& row : below_header(rows)) {
    const CellShape shape = shape_of(cell_of(row, column));
    // The first cell of a joined file's header may have a byte-order mark.
    const bool repeats_header =
        shape == CellShape::Word &&
        std::equal(row.cells.begin() + 1, row.cells.end(), names.begin() + 1, names.end()) &&
        row.cells[0].ends_with(names[0]);
    if (shape == CellShape::Missing || repeats_header) continue;
    if (shape == CellShape::Word || (common != CellShape::Missing && shape != common))
      return CellShape::Word;
    common = shape;
  }
  return common;
}

bool is_number_or_date(CellShape shape) {
  return shape == CellShape::Number || shape == CellShape::Date;
}

/// "img0.jpg" for "img17.jpg".
std::string with_numbers_as_zero(std::string_view cell) {
  std::string pattern;
  for (const char letter : cell) {
    const bool is_digit = letter >= '0' && letter <= '9';
    if (!is_digit || !pattern.ends_with('0')) pattern += is_digit ? '0' : letter;
  }
  return pattern;
}

std::optional<int> year_in(std::string_view cell) {
  int year = 0;
  const bool is_whole = std::from_chars(cell.begin(), cell.end(), year).ptr == cell.end();
  return is_whole && year >= 1800 && year <= 2100 ? std::optional(year) : std::nullopt;
}

/// Whether the header's numbers are a run of years, as in "country,2019,2020", and no row's are.
bool has_years(SampleRows rows) {
  constexpr int longest_step = 10;
  std::vector<std::size_t> columns;
  std::optional<int> last;
  for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
    if (shape_of(rows[0].cells[column]) != CellShape::Number) continue;
    const std::optional<int> year = year_in(cell_of(rows[0], column));
    if (!year || (last && (year == last || std::abs(*year - *last) > longest_step))) return false;
    last = year;
    columns.push_back(column);
  }
  return columns.size() > 1 && std::ranges::none_of(below_header(rows), [&](const SampleRow& row) {
           return std::ranges::all_of(
               columns, [&](std::size_t at) { return year_in(cell_of(row, at)).has_value(); });
         });
}

/// Whether both the columns and the rows are counted from 0, as in pandas' ",0,1".
bool has_positions(SampleRows rows) {
  const std::vector<std::string>& cells = rows[0].cells;
  for (std::size_t column = 1; column < cells.size(); ++column) {
    if (cells[column] != std::to_string(column - 1)) return false;
  }
  return cells.size() > 1 && cells[0].empty() && rows.size() > 1 && rows[1].cells[0] == "0";
}

/// Keeps whole rows, and only as many as take little memory. Returns whether the next is too wide.
bool keep_whole_rows(CsvIndex& index) {
  std::size_t kept = 0;
  std::size_t at = 0;
  for (; at < index.ends.size() && kept < most_csv_columns && at - kept < most_csv_columns; ++at) {
    if (index.ends[at] >= CsvIndex::row_end) kept = at + 1;
  }
  index.ends.resize(kept);
  return at - kept == most_csv_columns;
}

void add_cells(SampleRow& row, const std::string& text, std::span<const CsvCell> cells,
               char delimiter) {
  row.cells.reserve(cells.size());
  for (const CsvCell& place : cells) {
    const std::string& cell = row.cells.emplace_back(text, place.begin, place.size);
    if (!trimmed(cell).empty()) row.used = row.cells.size();
    if (row.cells.size() == 1) continue;
    // A cell that needs its quotes may have them without a space before.
    row.is_padded &= is_quoted(text.data(), place) ? cell.find(delimiter) != std::string::npos
                                                   : cell.empty() || cell[0] == ' ';
  }
}

}  // namespace

CsvSample::CsvSample(std::string_view start, bool is_whole, CsvDialect given,
                     std::uint64_t from_line)
    : dialect(given) {
  std::string text(start);
  if (is_whole) text += '\n';
  const std::size_t size = text.size();
  text.append(TextStream::padding, '\0');
  CsvIndex index;
  index_csv({text.data(), size}, dialect, index);
  is_too_wide = keep_whole_rows(index);
  has_open_quote = index.ends_inside_quotes;
  CsvRowCursor cursor({text.data(), size}, dialect, index, 1);
  std::size_t end = 0;
  for (Array<CsvCell> cells; cursor.next(cells); cells.clear()) {
    const std::size_t begin = std::exchange(end, cursor.offset());
    if (cursor.line() < from_line || are_blank(text.data(), cells)) continue;
    SampleRow row{
        .line = cursor.line(),
        .next_line = cursor.next_line(),
        .begin = begin,
        .end = std::min(end, start.size()),
        .starts_with_hash = start[begin] == '#',
        .is_comment = start.substr(begin).starts_with(dialect.delimiter == ' ' ? "#" : "# "),
        .starts_with_quote = start[begin] == '"',
        .follows_blank_row = !rows.empty() && cursor.line() > rows.back().next_line};
    // NumPy's header is "# x y z".
    const bool hash_stands_alone =
        dialect.delimiter == ' ' && row.starts_with_hash && cells.size() > 1 && cells[0].size == 1;
    add_cells(row, text, std::span(cells).subspan(hash_stands_alone ? 1 : 0), dialect.delimiter);
    rows.push_back(std::move(row));
  }
}

void CsvSample::drop_comments_among_numbers() {
  const auto first = std::ranges::find_if_not(rows, &SampleRow::is_comment);
  const auto comments =
      std::stable_partition(first, rows.end(), std::not_fn(&SampleRow::is_comment));
  is_numeric = first != comments && has_only_numbers({first, comments});
  if (is_numeric) {
    rows.erase(comments, rows.end());
  } else {
    std::ranges::inplace_merge(rows, comments, {}, &SampleRow::line);
  }
}

bool has_number(const SampleRow& row) {
  return std::ranges::any_of(
      row.cells, [](const std::string& cell) { return is_number_or_date(shape_of(cell)); });
}

std::size_t count_names(SampleRows rows) {
  std::size_t count = 0;
  for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
    const CellShape top = shape_of(rows[0].cells[column]);
    if (top != CellShape::Word && top != CellShape::Date) continue;
    const CellShape below = shape_below(rows, column);
    count += below != top && is_number_or_date(below) ? 1 : 0;
  }
  return count;
}

bool has_only_names(SampleRows rows) {
  return has_number(rows[0]) ? has_years(rows) || has_positions(rows) : count_names(rows) != 0;
}

bool has_numpy_header(SampleRows rows) {
  const auto is_phrase = [](std::string_view cell) {  // "# of items", or the end of "# a, b c"
    if (cell.starts_with('#')) cell.remove_prefix(1);
    return cell.starts_with(' ') && trimmed(cell).find(' ') != std::string_view::npos;
  };
  return rows[0].is_comment && std::ranges::none_of(rows[0].cells, is_phrase) &&
         has_only_names(rows) && has_only_numbers(rows);
}

bool looks_like_data(SampleRows rows) {
  if (std::ranges::any_of(rows[0].cells, lone_mark)) return true;
  if (count_names(rows) != 0 || has_only_names(rows)) return false;
  for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
    const std::string_view top = cell_of(rows[0], column);
    if (column == 0 && top.empty()) continue;  // pandas leaves its index without a name.
    const bool is_gap_in_numbers =
        shape_of(top) == CellShape::Missing && is_number_or_date(shape_below(rows, column));
    const std::string pattern = with_numbers_as_zero(top);
    const auto repeats = std::ranges::count_if(below_header(rows), [&](const SampleRow& row) {
      return with_numbers_as_zero(cell_of(row, column)) == pattern;
    });
    // A name may be one of its column's values, as "word" is, but "img1.jpg" is no name.
    const bool recurs = !top.empty() && repeats > (pattern.find('0') == std::string::npos ? 1 : 0);
    if (is_gap_in_numbers || recurs) return true;
  }
  return has_number(rows[0]);
}

bool is_underlined(SampleRows rows, char delimiter) {
  if (rows.size() < 2 || rows[0].used < 2) return false;
  std::string line;
  for (const std::string& cell : rows[1].cells) line += cell;
  // Elsewhere than between bars, "--" is a common way to write a missing value.
  return line.find_first_not_of("-+: ") == std::string::npos &&
         std::ranges::any_of(rows[1].cells, [&](const std::string& cell) {
           return cell.find(delimiter == '|' ? "--" : "---") != std::string::npos;
         });
}

bool has_row_names(SampleRows rows, char delimiter, bool is_known) {
  const auto is_one_wider = [&](const SampleRow& row) {
    return row.cells.size() == rows[0].cells.size() + 1 && !row.cells.back().empty();
  };
  if (rows.size() < 2 || rows[0].is_comment ||
      !std::ranges::all_of(below_header(rows), is_one_wider)) {
    return false;
  }
  // Without R's quotes, one more comma in each row is more often a part of a value.
  const bool is_split = (rows[0].starts_with_quote && rows[1].starts_with_quote) ||
                        (delimiter != ',' && !rows[0].is_padded);
  if (is_known) return is_split || delimiter == '\t';
  const std::string& first = rows[1].cells[0];
  return is_split && !rows[1].follows_blank_row && looks_like_data(rows.subspan(1)) &&
         (first == "0" || first == "1" || shape_of(first) != CellShape::Number);
}

bool has_only_numbers(SampleRows rows) {
  for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
    const CellShape shape = shape_below(rows, column);
    if (shape != CellShape::Number && shape != CellShape::Missing) return false;
  }
  return has_number(rows.back());
}

char decimal_mark_of(SampleRows rows, char delimiter) {
  if (delimiter == ',') return '.';
  bool has_points = false;
  bool has_commas = false;
  for (const SampleRow& row : rows.subspan(1)) {
    for (const std::string& cell : row.cells) {
      const char mark = has_doubtful_mark(cell) ? '\0' : lone_mark(cell);
      has_points |= mark == '.';
      // Semicolons are there because commas are decimal marks. Elsewhere 8,20 may be a list of two
      // labels, which -8,20 and 8,05 are not.
      has_commas |=
          mark == ',' && (delimiter == ';' || cell.find('-') != std::string::npos ||
                          (cell.find(",0") != std::string::npos && !cell.ends_with(",0")));
    }
  }
  if (has_points == has_commas) return '\0';
  return has_points ? '.' : ',';
}

}  // namespace tfkeep::formats
