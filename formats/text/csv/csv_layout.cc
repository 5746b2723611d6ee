#include "formats/text/csv/csv_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/name_numbers.h"
#include "base/text.h"
#include "formats/file_formats.h"
#include "formats/text/cell_text.h"
#include "formats/text/csv/csv_readings.h"

namespace tfkeep::formats {
namespace {

constexpr std::size_t enough_text = std::size_t{1} << 20;
constexpr std::size_t longest_header = std::size_t{16} << 20;

[[noreturn]] void refuse(const Path& path, std::uint64_t line, std::string cause,
                         std::string remedy) {
  throw BadRow{line, std::move(cause), std::move(remedy)}.error_in(path);
}

/// Also finds the suffix of "t.tsv.gz" and "t.tsv-00000-of-00002".
TableSuffix suffix_of(const Path& path) {
  std::string name = path.filename();
  for (char& letter : name)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  if (name.find(".tsv") != std::string::npos) return TableSuffix::Tsv;
  if (name.find(".csv") != std::string::npos) return TableSuffix::Csv;
  return path.has_extension() ? TableSuffix::Other : TableSuffix::None;
}

/// The first cells of a row, for a message.
std::string shown(const SampleRow& row) {
  constexpr std::size_t most_cells = 4;
  constexpr std::size_t most_bytes = 24;
  std::string text;
  for (const std::string& cell : std::span(row.cells).first(std::min(row.cells.size(), most_cells)))
    text += (text.empty() ? "[" : ", ") + quote(cell.substr(0, most_bytes));
  return text + (row.cells.size() > most_cells ? ", ...]" : "]");
}

void require_text(std::string_view start, std::string_view first_line, bool is_whole,
                  const Path& path) {
  if (const FileFormat& format = format_of(start, path); format.holds_no_rows())
    throw format.refusal(path);
  if (first_line.size() < start.size() || is_whole) require_utf8(first_line, path, 1);
  if (first_line.find('\0') != std::string_view::npos) throw not_utf8(path);
}

bool needs_more_text(const CsvReading& reading, const CsvStart& start, bool is_live) {
  if (start.is_whole || start.text.size() == longest_header || reading.sample.is_too_wide)
    return false;
  const SampleRows table = reading.table();
  if (table.size() <= start.options.header_rows) return true;
  const bool is_plain = reading.fit == Fit::EveryRow && !reading.other_header &&
                        (start.options.header_line || count_names(table) != 0);
  if (start.text.size() >= enough_text || (is_live && is_plain)) return false;
  return table.size() <= sampled_rows || std::ranges::all_of(table, &SampleRow::starts_with_hash);
}

void require_rows(const CsvSample& sample, const CsvStart& start, const Path& path) {
  if (!sample.rows.empty()) return;
  if (sample.is_too_wide) {
    throw Error(
        ErrorCode::Unsupported, Location{path},
        fmt::format("the table has more than {} columns", with_separators(most_csv_columns)),
        "check --delimiter");
  }
  if (!start.is_whole) {
    throw Error(ErrorCode::Unsupported, Location{path},
                "the first row is longer than " + byte_size(longest_header),
                "look there for a quote that is never closed");
  }
  if (sample.has_open_quote) throw unclosed_quote(start.from_line).error_in(path);
  throw Error(ErrorCode::WrongKind, Location{path}, "the file has no header and no rows",
              "check that it was saved whole");
}

/// Any text is a table of one column, and prose with commas a ragged one. So unless a name or an
/// option says that the file is a table, its content must.
void require_table(const CsvReading& reading, const CsvStart& start, const Path& path) {
  const SampleRows table = reading.table();
  if (start.options.delimiter || start.options.header_line || start.options.header_rows > 1 ||
      start.suffix == TableSuffix::Csv || start.suffix == TableSuffix::Tsv ||
      reading.sample.dialect.delimiter == ' ' || count_names(table) != 0 ||
      has_only_numbers(table) || is_underlined(table, reading.sample.dialect.delimiter)) {
    return;
  }
  const bool has_columns = reading.fit == Fit::EveryRow && !reading.other_header &&
                           (!std::ranges::all_of(table, &SampleRow::is_padded) ||
                            std::ranges::all_of(table, has_number));
  // A pipe has no suffix to go by, only whether its lines read like sentences or markup.
  const auto is_prose = [](const SampleRow& row) {
    constexpr std::ptrdiff_t most_spaces_in_value = 2;
    return row.cells[0].starts_with('<') ||
           (row.is_padded && !row.starts_with_quote &&
            std::ranges::count(trimmed(row.cells[0]), ' ') > most_spaces_in_value);
  };
  if (has_columns ||
      (start.suffix == TableSuffix::None && std::ranges::none_of(reading.sample.rows, is_prose))) {
    return;
  }
  throw Error(ErrorCode::WrongKind, Location{path},
              "this is text, but not a table: nothing splits its lines into columns",
              "if it is one, pass --delimiter, --header-line N or --no-header");
}

void require_one_delimiter(std::span<const CsvReading> readings, const Path& path) {
  if (readings.size() == 1) return;
  const auto describe = [](const CsvReading& reading) {
    return fmt::format("{} as in {}", quote({&reading.sample.dialect.delimiter, 1}),
                       shown(reading.table()[0]));
  };
  refuse(
      path, readings[0].table()[0].line,
      fmt::format("the delimiter could be {}, or {}", describe(readings[0]), describe(readings[1])),
      "choose with --delimiter");
}

bool is_double_spaced(SampleRows table) {
  return std::ranges::all_of(table.subspan(1), &SampleRow::follows_blank_row);
}

/// A lower row that may be the header, or the end of it; else 0. It has a column's last word, with
/// nothing but numbers below, or a blank row parts it from what may be a single column's title.
std::size_t second_header(SampleRows table) {
  if (table.size() < 3) return 0;
  const std::size_t width = table[0].cells.size();
  const auto is_titles_date = [&](std::size_t at) {
    return table[at].used == 1 && shape_of(table[at].cells[0]) == CellShape::Date &&
           at + 1 < table.size() && !has_number(table[at + 1]);
  };
  std::size_t numbers = 1;
  while (numbers < table.size() && (!has_number(table[numbers]) || is_titles_date(numbers)))
    ++numbers;
  for (std::size_t at = numbers - 1; at > 0 && numbers < table.size(); --at) {
    // One number at the end of many words shows nothing.
    const bool has_enough_rows = table.size() - numbers >= std::min({at, width, std::size_t{2}});
    if (has_enough_rows && !has_number(table[at]) && count_names(table.subspan(at)) != 0) return at;
  }
  return width == 1 && table[1].follows_blank_row && !is_double_spaced(table) ? 1 : 0;
}

[[noreturn]] void ask_about_second_header(SampleRows table, std::size_t second, const Path& path) {
  // Below its levels, pandas names the index in a row of its own.
  const SampleRow& next = table[second + 1];
  const bool names_index =
      table[0].cells[0].empty() && !has_number(next) && table.size() > second + 2;
  refuse(path, table[second].line,
         fmt::format(
             "this row, {}, may be data, units or more of the header, or the header below a title",
             shown(table[second])),
         fmt::format("pass --header-line {} if it is data, or {} if it names the columns, or "
                     "--header-rows {} if the header has that many",
                     table[0].line, table[second].line, second + (names_index ? 2 : 1)));
}

void require_one_header(const CsvReading& reading, bool has_several_rows, const Path& path) {
  if (reading.other_header) {
    const SampleRow& upper = reading.sample.rows[*reading.other_header];
    const SampleRow& lower = reading.table()[0];
    refuse(path, upper.line,
           fmt::format("the header could be this row, {}, or line {}, {}", shown(upper), lower.line,
                       shown(lower)),
           fmt::format("pass --header-line {} or --header-line {}, or --no-header if there is none",
                       upper.line, lower.line));
  }
  const SampleRows table = reading.table();
  if (has_several_rows) return;
  if (const std::size_t second = second_header(table)) ask_about_second_header(table, second, path);
  if (looks_like_data(table)) {
    refuse(
        path, table[0].line,
        fmt::format("the first row looks like data, not like names of columns: {}",
                    shown(table[0])),
        fmt::format("pass --no-header if it is data, or --header-line {} if not", table[0].line));
  }
}

/// Splits the rows again if the spaces beside their delimiters are no part of the cells.
void remove_padding(CsvReading& reading, const CsvStart& start, bool is_aligned, const Path& path) {
  const SampleRows table = reading.table();
  const bool is_padded =
      table[0].cells.size() > 1 && table[0].cells[1].starts_with(' ') &&
      std::ranges::all_of(table.first(std::min(table.size(), sampled_rows)), &SampleRow::is_padded);
  if (!is_aligned && !is_padded) return;
  reading.sample = start.sample(reading.sample.dialect.delimiter,
                                is_aligned ? CsvPadding::Aligned : CsvPadding::OneSpace);
  if (reading.sample.rows.size() <= reading.header) throw unclosed_quote(1).error_in(path);
}

/// The names that a header of several rows gives, in its first row.
SampleRow merged_header(SampleRows rows) {
  SampleRow header = rows[0];
  std::vector<std::string>& names = header.cells;
  const SampleRow& last = rows.back();
  const bool names_index =
      last.used < names.size() && (rows.size() > 2 || names[0].empty()) && !last.cells[0].empty();
  const std::size_t index_width = names_index ? last.used : 0;
  std::ranges::copy(std::span(last.cells).first(index_width), names.begin());
  std::vector<std::string> joined = names;
  std::set<std::string> tops;
  bool needs_levels = false;
  std::string top;  // A spreadsheet leaves the rest of a merged cell empty.
  for (std::size_t column = index_width; column < names.size(); ++column) {
    std::string levels;
    for (const SampleRow& row : rows.subspan(1)) {
      if (column < row.used && !row.cells[column].empty()) levels += "/" + row.cells[column];
    }
    if (names[column].empty() && levels.empty()) continue;
    if (!names[column].empty()) top = names[column];
    needs_levels |= top.empty() || !tops.insert(top).second;
    joined[column] = top.empty() ? levels.substr(1) : top + levels;
  }
  if (needs_levels) names = std::move(joined);
  return header;
}

void name_columns(CsvLayout& layout, const SampleRow& header, bool has_names, const Path& path) {
  NameNumbers seen;
  for (const std::string& cell : header.cells) {
    const std::size_t position = layout.names.size() + 1;
    const bool is_named = has_names && cell.find_first_not_of(" \t") != std::string::npos;
    const std::string& name =
        layout.names.emplace_back(is_named ? cell : fmt::format("column_{}", position));
    if (is_named || !has_names) layout.least_width = position;
    if (const std::size_t first = seen.number_of(name) + 1; first != position) {
      refuse(path, header.line,
             fmt::format("columns {} and {} are both named {}", first, position, quote(name)),
             "rename one of them, or pass --header-rows N if the rows below tell them apart, or "
             "--no-header if this line is data");
    }
  }
}

CsvLayout layout_of(CsvReading& reading, const CsvStart& start, const CsvInput& input) {
  const std::optional<std::uint64_t> header_line = input.options.header_line;
  const std::size_t header_rows = input.options.header_rows;
  const char delimiter = reading.sample.dialect.delimiter;
  CsvLayout layout{.title_rows = reading.header};
  require_utf8(start.text.substr(0, reading.table()[0].end), input.path, 1);
  if (!header_line && !reading.other_header && is_underlined(reading.table(), delimiter)) {
    layout.underline_line = reading.table()[1].line;
  } else if (!header_line) {
    require_one_header(reading, header_rows > 1, input.path);
  }
  remove_padding(reading, start, layout.underline_line != 0, input.path);
  const SampleRows table = reading.table();
  const SampleRow& header = table[0];
  if (table.size() < header_rows)
    refuse(input.path, header.line, "the table has fewer rows than its header",
           "check --header-rows");
  const SampleRow& last_of_header = table[header_rows - 1];
  require_utf8(start.text.substr(0, last_of_header.end), input.path, 1);
  layout.dialect = reading.sample.dialect;
  if (!header_line) layout.header = header.cells;
  layout.is_header_assumed =
      !header_line && header_rows == 1 && count_names(table) == 0 && !has_only_names(table);
  layout.is_numeric = reading.sample.is_numeric;
  layout.keeps_empty_lines =
      header.cells.size() == 1 && start.suffix != TableSuffix::Other && !is_double_spaced(table);
  if (!header_line && has_numpy_header(table)) {
    std::vector<std::string>& names = reading.sample.rows[reading.header].cells;
    if (names[0].starts_with('#')) names[0].erase(0, 1);
    for (std::string& name : names) name = std::string(trimmed(name));
  }
  name_columns(layout, header_rows > 1 ? merged_header(table.first(header_rows)) : header,
               header_line != 0U, input.path);
  layout.decimal_mark = input.decimal_mark.value_or(decimal_mark_of(table, delimiter));
  if (header_line != 0U) {
    layout.data_offset = last_of_header.end;
    layout.data_line = last_of_header.next_line;
  } else if (reading.header != 0 || start.from_line != 1) {
    layout.data_offset = header.begin;
    layout.data_line = header.line;
  }
  return layout;
}

}  // namespace

std::optional<CsvLayout> find_csv_layout(std::string_view text, bool is_whole,
                                         const CsvInput& input) {
  CsvStart start{.text = text.substr(0, longest_header),
                 .is_whole = is_whole && text.size() <= longest_header,
                 .options = input.options,
                 .from_line = std::max<std::uint64_t>(input.options.header_line.value_or(1), 1),
                 .suffix = suffix_of(input.path),
                 .has_decimal_commas = input.decimal_mark == ','};
  const std::string_view first_line = start.text.substr(0, start.text.find_first_of("\r\n"));
  require_text(start.text, first_line, start.is_whole, input.path);
  // Excel reads a first line such as "sep=;" as the delimiter.
  if (first_line.size() == 5 && first_line.starts_with("sep=") && input.options.header_line != 1U) {
    start.options.delimiter = start.options.delimiter.value_or(first_line[4]);
    start.from_line = std::max<std::uint64_t>(start.from_line, 2);
  }
  std::vector<CsvReading> readings = list_readings(start);
  if (needs_more_text(readings[0], start, input.is_live)) return std::nullopt;
  require_rows(readings[0].sample, start, input.path);
  require_table(readings[0], start, input.path);
  require_one_delimiter(readings, input.path);
  return layout_of(readings[0], start, input);
}

}  // namespace tfkeep::formats
