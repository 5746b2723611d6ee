#include "formats/csv_layout.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <map>

#include "base/name_table.h"
#include "base/text.h"

namespace tfkeep {
namespace {

constexpr std::size_t sampled_rows = 50;
constexpr std::size_t enough_text = std::size_t{1} << 20;

struct Row {
  std::vector<std::string> cells;
  std::size_t filled = 0;  ///< How many cells are not blank.
  std::uint64_t line = 0;
  std::uint64_t next_line = 0;
  std::size_t end = 0;
};

/// The first rows that are not blank, as one delimiter splits them.
struct Sample {
  CsvDialect dialect;
  std::vector<Row> rows;
  std::size_t width = 1;  ///< The most common.
  std::size_t agreeing = 0;
  bool has_open_quote = false;
};

Sample sample_rows(std::string_view start, bool is_whole, CsvDialect dialect,
                   std::uint64_t from_line) {
  std::string copy(start);
  if (is_whole) copy += '\n';
  const std::size_t size = copy.size();
  copy.append(TextStream::padding, '\0');
  CsvIndex index;
  index_csv({copy.data(), size}, dialect, index);
  while (!index.ends.empty() && index.ends.back() < CsvIndex::row_end) {
    index.ends.resize(index.ends.size() - 1);
  }
  Sample sample{.dialect = dialect, .has_open_quote = index.ends_inside_quotes};
  CsvRowCursor cursor({copy.data(), size}, dialect, index, 1);
  std::map<std::size_t, std::size_t> widths;
  for (Array<CsvCell> cells; sample.rows.size() < sampled_rows && cursor.next(cells);
       cells.clear()) {
    if (cursor.line() < from_line || are_blank(copy.data(), cells)) continue;
    Row& row = sample.rows.emplace_back(
        Row{{}, 0, cursor.line(), cursor.next_line(), std::min(cursor.offset(), start.size())});
    for (const CsvCell& cell : cells) {
      row.cells.push_back(copy.substr(cell.begin, cell.size));
      row.filled += are_blank(copy.data(), {&cell, 1}) ? 0 : 1;
    }
    if (!cursor.has_stray_quote()) ++widths[cells.size()];
  }
  for (const auto& [width, count] : widths) {
    if (count >= sample.agreeing) std::tie(sample.width, sample.agreeing) = std::pair(width, count);
  }
  return sample;
}

bool looks_numeric(std::string_view cell) {
  return cell.find_first_not_of("0123456789+-.,eE ") == std::string_view::npos &&
         cell.find_first_of("0123456789") != std::string_view::npos;
}

bool has_number(const Row& row) { return std::ranges::any_of(row.cells, looks_numeric); }

/// Years, and the 0, 1, 2 that pandas writes, are names; fractions and rows of other numbers are
/// not.
bool looks_like_data(const Row& row) {
  std::size_t numbers = 0;
  bool counts_up = true;
  for (const std::string& cell : row.cells) {
    if (!looks_numeric(cell)) continue;
    if (std::ranges::count(cell, '.') + std::ranges::count(cell, ',') == 1) return true;
    counts_up &= cell == std::to_string(numbers++);
  }
  return numbers == row.filled && !counts_up;
}

[[noreturn]] void refuse(const std::filesystem::path& path, std::uint64_t line, std::string cause,
                         std::string remedy) {
  throw BadRow{line, std::move(cause), std::move(remedy)}.error_in(path);
}

/// The delimiter that splits the most rows alike, and among those into the most cells.
Sample choose_delimiter(std::vector<Sample> samples, const std::filesystem::path& path) {
  const auto merit = [](const Sample& sample) {
    if (sample.width == 1 || sample.rows.empty()) return std::tuple(false, 0UL, 0UL);
    return std::tuple(true, sample.agreeing, sample.width);
  };
  std::ranges::stable_sort(samples, std::greater{}, merit);
  if (samples.size() > 1 && samples[0].width > 1 && merit(samples[0]) == merit(samples[1])) {
    refuse(path, samples[0].rows[0].line,
           fmt::format("both {} and {} could separate the columns",
                       quote({&samples[0].dialect.delimiter, 1}),
                       quote({&samples[1].dialect.delimiter, 1})),
           "choose with --delimiter");
  }
  // Rows too ragged for any delimiter are blamed under the one that splits the header.
  const auto splits_header = std::ranges::find_if(samples, [](const Sample& sample) {
    return !sample.rows.empty() && sample.rows[0].cells.size() > 1;
  });
  return samples[0].width == 1 && splits_header != samples.end() ? *splits_header : samples[0];
}

/// How many rows stand above the header. Taking a header for a title would lose a row of data, so
/// the row below a title must stand apart from the data, or from the title.
std::size_t count_titles(const Sample& sample, const std::filesystem::path& path) {
  const std::vector<Row>& rows = sample.rows;
  const auto is_title = [&](const Row& row) {
    if (row.cells.size() >= sample.width) return row.filled == 1 && !row.cells[0].empty();
    // R writes a header with one name too few, but never a blank line below it.
    const bool has_gap_below = &row != &rows.back() && (&row)[1].line > row.next_line;
    return row.filled == 1 || row.cells.size() + 1 < sample.width || has_gap_below;
  };
  const auto header = std::ranges::find_if_not(rows, is_title);
  if (sample.width == 1 || header == rows.begin() || header == rows.end()) return 0;
  const bool is_set_apart = header->line > header[-1].next_line;
  const bool is_unlike_data =
      !has_number(*header) && std::any_of(header + 1, rows.end(), has_number);
  if (is_set_apart || is_unlike_data) return static_cast<std::size_t>(header - rows.begin());
  if (has_number(*header) && rows[0].cells.size() >= sample.width) return 0;
  refuse(path, rows[0].line,
         fmt::format("this is either a title, or a header with fewer names than line {} has cells",
                     header->line),
         "give the header's line with --header-line, or check --delimiter");
}

/// True of "a, b, c", where the space belongs to the delimiter and not to the cell.
bool pads_every_delimiter(std::span<const Row> rows, char delimiter) {
  return rows[0].cells.size() > 1 &&
         std::ranges::all_of(rows,
                             [&](const Row& row) {
                               return std::all_of(row.cells.begin() + 1, row.cells.end(),
                                                  [&](const std::string& cell) {
                                                    // Only a quoted cell holds the delimiter, and
                                                    // its quote may come without a space.
                                                    return cell.starts_with(' ') || cell.empty() ||
                                                           cell.find(delimiter) !=
                                                               std::string::npos;
                                                  });
                             }) &&
         rows[0].cells[1].starts_with(' ');
}

/// Whether the row below the header has words above every column of numbers, as units do.
bool has_second_header(std::span<const Row> rows) {
  if (rows.size() < 4 || has_number(rows[1])) return false;
  std::size_t worded = 0;
  for (std::size_t column = 0; column < rows[1].cells.size(); ++column) {
    const bool holds_numbers = std::all_of(rows.begin() + 2, rows.end(), [&](const Row& row) {
      return column < row.cells.size() && looks_numeric(row.cells[column]);
    });
    worded += holds_numbers && !rows[1].cells[column].empty() &&
                      !is_placeholder(rows[1].cells[column]) &&
                      strcasecmp(rows[1].cells[column].c_str(), "nan") != 0
                  ? 1
                  : 0;
  }
  return worded > 1;
}

void name_columns(CsvLayout& layout, const Row& header, bool has_names,
                  const std::filesystem::path& path) {
  NameTable seen;
  for (const std::string& cell : header.cells) {
    const std::size_t position = layout.names.size() + 1;
    const bool is_named = has_names && cell.find_first_not_of(" \t") != std::string::npos;
    const std::string& name =
        layout.names.emplace_back(is_named ? cell : fmt::format("column_{}", position));
    if (is_named || !has_names) layout.least_width = position;
    if (const std::size_t first = seen.number_of(name) + 1; first != position) {
      refuse(path, header.line,
             fmt::format("columns {} and {} are both named {}", first, position, quote(name)),
             "rename one of them, or pass --no-header if this line is data");
    }
  }
}

}  // namespace

bool is_placeholder(std::string_view cell) {
  constexpr std::string_view words[] = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None"};
  return std::ranges::find(words, cell) != std::end(words);
}

std::optional<CsvLayout> find_csv_layout(std::string_view start, bool is_whole,
                                         const CsvOptions& options,
                                         const std::filesystem::path& path, bool is_live) {
  const std::string_view first_line = start.substr(0, start.find_first_of("\r\n"));
  if (first_line.size() < start.size() || is_whole) require_utf8(first_line, path, 1);
  if (first_line.find('\0') != std::string_view::npos) {
    throw Error(ErrorCode::WrongKind, Location{path}, "line 1: this is not UTF-8 text",
                "if it is text, name its encoding, as in --encoding utf-16le");
  }
  // Excel reads a first line such as "sep=;" as the delimiter.
  const bool declares = first_line.size() == 5 && first_line.starts_with("sep=");
  const std::uint64_t from_line =
      std::max<std::uint64_t>(options.header_line.value_or(1), declares ? 2 : 1);
  std::string delimiters = declares ? std::string(1, first_line[4]) : ",;\t|";
  if (options.delimiter) delimiters = *options.delimiter;

  std::vector<Sample> samples;
  for (const char delimiter : delimiters) {
    if (!samples.empty() && start.find(delimiter) == std::string_view::npos) continue;
    samples.push_back(sample_rows(start, is_whole, {delimiter, options.quotes}, from_line));
  }
  Sample sample = choose_delimiter(std::move(samples), path);
  const std::size_t wanted_rows = start.size() < enough_text && !is_live ? sampled_rows : 2;
  if (!is_whole && sample.rows.size() < wanted_rows) return std::nullopt;
  if (sample.rows.empty()) {
    throw Error(ErrorCode::WrongKind, Location{path},
                sample.has_open_quote ? "the first row has a quote that is never closed"
                                      : "the file has no header and no rows",
                "check that it was saved whole");
  }

  const bool has_header = options.header_line != 0;
  const std::size_t titles = options.header_line ? 0 : count_titles(sample, path);
  if (pads_every_delimiter(std::span(sample.rows).subspan(titles), sample.dialect.delimiter)) {
    sample.dialect.space_follows_delimiter = true;
    sample = sample_rows(start, is_whole, sample.dialect, from_line);
    if (sample.rows.size() <= titles) refuse(path, 1, "a quote is never closed", "close it");
  }
  const Row& header = sample.rows[titles];
  require_utf8(start.substr(0, header.end), path, 1);
  if (!options.header_line && looks_like_data(header)) {
    refuse(path, header.line, "the first row looks like data, not like names of columns",
           fmt::format("pass --no-header if it is data, or --header-line {} if not", header.line));
  }
  if (!options.header_line && has_second_header(std::span(sample.rows).subspan(titles))) {
    const std::uint64_t line = sample.rows[titles + 1].line;
    refuse(path, line, "this row has words above the numbers, like a second header or units",
           fmt::format(
               "remove it, or pass --header-line {} if it is data, or {} if it names the columns",
               header.line, line));
  }
  CsvLayout layout{.dialect = sample.dialect, .title_rows = titles};
  name_columns(layout, header, has_header, path);
  if (has_header || declares) {
    layout.data_offset =
        has_header ? header.end : std::min(start.find_first_not_of("\r\n", 5), header.end);
    layout.data_line = has_header ? header.next_line : header.line;
  }
  return layout;
}

}  // namespace tfkeep
