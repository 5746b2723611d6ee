#include "formats/csv_readings.h"

#include <algorithm>
#include <functional>

#include "formats/cell_text.h"

namespace tfkeep {
namespace {

using Readings = std::vector<CsvReading>;

/// Blank cells at the end of either row do not count.
bool has_width_of(const SampleRow& header, const SampleRow& row) {
  return row.cells.size() >= header.used && row.used <= header.cells.size();
}

bool fits(SampleRows table, Fit fit) {
  SampleRows body = table.subspan(1);
  if (fit != Fit::EveryRow && !body.empty()) body = body.first(fit == Fit::NextRow ? 1 : 0);
  return std::ranges::all_of(body, [&](auto& row) { return has_width_of(table[0], row); });
}

/// Whether the first row is a sentence such as "Prices, by day", whose commas separate nothing.
bool is_sentence(SampleRows rows) {
  if (rows.size() < 2 || rows[0].used < 2 || !rows[0].is_padded || has_number(rows[1]))
    return false;
  if (rows[0].cells[0].ends_with(' ') || (rows[1].used > 1 && rows[1].is_padded)) return false;
  return rows[0].starts_with_hash || rows[1].used < 2 || rows[1].follows_blank_row ||
         count_names(rows.subspan(1)) != 0;
}

/// Whether the first row is a title, even if a spreadsheet has filled it out to the table's width.
bool is_title(SampleRows rows) {
  if (trimmed(rows[0].cells[0]).empty()) return false;
  const SampleRows below = rows.subspan(1);
  if (rows[0].used == 1 || is_sentence(rows))
    return std::ranges::any_of(below, [](const SampleRow& row) { return row.used > 1; });
  // Notes such as "Date,2024-01-01,", above a blank row and a wider table.
  const auto next_block = std::ranges::find_if(below, &SampleRow::follows_blank_row);
  return next_block != below.end() && next_block->used > rows[0].used &&
         has_only_names({next_block, below.end()});
}

std::size_t count_comments(SampleRows rows) {
  const auto plain = std::ranges::find_if_not(rows, &SampleRow::starts_with_hash);
  return plain == rows.end() ? 0 : static_cast<std::size_t>(plain - rows.begin());
}

bool has_titles(const CsvReading& reading) {
  return !std::ranges::all_of(SampleRows(reading.sample.rows).first(reading.header),
                              &SampleRow::starts_with_hash);
}

/// The first row of several cells that is wider than the titles above it, and that the rows below
/// it fit.
std::optional<std::size_t> first_full_row(SampleRows rows, Fit fit, const CsvOptions& options) {
  if (options.header_line > 0U)
    return rows[0].cells.size() > 1 && fits(rows, fit) ? std::optional(0UL) : std::nullopt;
  std::size_t widest_title = 0;
  for (std::size_t at = count_comments(rows); at < rows.size(); ++at) {
    const SampleRows table = rows.subspan(at);
    const bool is_past_titles =
        widest_title == 0 ||
        (table[0].used > widest_title && table.size() > 1 && !table[0].starts_with_hash);
    if (table[0].cells.size() > 1 && is_past_titles && (options.header_line || !is_title(table)) &&
        fits(table, fit)) {
      return at;
    }
    const bool is_one_text = table[0].starts_with_hash || is_sentence(table);
    widest_title = std::max({widest_title, is_one_text ? 0 : table[0].used, 1UL});
  }
  // Titles with no table below them are the table.
  const std::size_t first = count_comments(rows);
  return fit == Fit::HeaderAlone && rows[first].cells.size() > 1 ? std::optional(first)
                                                                 : std::nullopt;
}

/// Whether a blank row parts the table from its titles, which are few or of one cell each.
bool is_set_apart(const CsvReading& reading) {
  const SampleRows rows = reading.sample.rows;
  std::size_t at = reading.header;
  while (at > 0 && !rows[at].follows_blank_row && rows[at - 1].starts_with_hash) --at;
  return rows[at].follows_blank_row &&
         (at <= reading.table().size() ||
          std::ranges::all_of(rows.first(at), [](auto& row) { return row.used == 1; }));
}

/// Taking a header for a title would lose data, so the header must stand out from the titles above
/// it, and they must not be a table themselves.
void doubt_titles(CsvReading& reading) {
  if (!has_titles(reading)) return;
  const std::size_t comments = count_comments(reading.sample.rows);
  const SampleRows titles = SampleRows(reading.sample.rows).first(reading.header).subspan(comments);
  // A first row of several names may be the header of ragged rows.
  const bool may_be_names = titles[0].used > 1 && !titles[0].is_padded;
  const bool stands_out =
      is_set_apart(reading) || (has_only_names(reading.table()) && !may_be_names);
  if (!stands_out || (titles.size() > 2 && has_only_names(titles))) reading.other_header = comments;
}

/// Rows that start with "#" and have the table's width are part of it, as in "#id,name".
void take_in_hash_rows(CsvReading& reading, const CsvOptions& options) {
  const SampleRows rows = reading.sample.rows;
  const SampleRows table = reading.table();
  const std::size_t width = table[0].cells.size();
  const bool has_names = !options.header_line && has_only_names(table);
  std::size_t first = reading.header;
  for (std::size_t at = reading.header; at > 0 && rows[at - 1].cells.size() == width; --at) {
    const SampleRow& row = rows[at - 1];
    const bool is_comment = width == 1 ? has_names && row.cells[0].starts_with("# ")
                                       : row.used == 1 || is_sentence(rows.subspan(at - 1));
    if (row.starts_with_hash && !is_comment) first = at - 1;
    if (reading.sample.dialect.delimiter == ' ') break;  // Any comment has spaces.
  }
  if (first == reading.header) return;
  const bool may_be_comment = rows[first].cells[0].starts_with("# ") && !has_number(table[0]);
  reading.other_header.reset();
  if (!options.header_line && (has_names || may_be_comment)) reading.other_header = reading.header;
  reading.header = first;
}

std::optional<CsvReading> reading_of(CsvSample sample, const CsvOptions& options) {
  if (sample.rows.empty()) return std::nullopt;
  if (options.header_line != 0U && has_row_names(sample.rows)) {
    sample.rows[0].cells.emplace(sample.rows[0].cells.begin());
    ++sample.rows[0].used;
  }
  for (const Fit fit : {Fit::EveryRow, Fit::NextRow, Fit::HeaderAlone}) {
    const std::optional<std::size_t> header = first_full_row(sample.rows, fit, options);
    if (!header) continue;
    CsvReading reading{std::move(sample), *header, fit};
    doubt_titles(reading);
    if (options.header_line && reading.other_header) {  // Without a header, no row may be in doubt.
      sample = std::move(reading.sample);
      continue;
    }
    if (!options.header_line || reading.sample.dialect.delimiter != ' ')
      take_in_hash_rows(reading, options);
    return reading;
  }
  return std::nullopt;
}

/// Between columns that are lined up, several spaces are one delimiter.
std::optional<CsvReading> reading_with(char delimiter, const CsvStart& start) {
  CsvSample sample = start.sample(delimiter);
  const auto has_empty_cell = [](auto& row) { return std::ranges::count(row.cells, "") != 0; };
  if (delimiter == ' ' && std::ranges::any_of(sample.rows, has_empty_cell)) {
    CsvSample merged = start.sample(' ', CsvPadding::Aligned);
    if (std::ranges::all_of(merged.rows, [](auto& row) { return row.used == 1; }))
      return std::nullopt;
    auto aligned = reading_of(std::move(merged), start.options);
    if (aligned && aligned->fit == Fit::EveryRow && !has_titles(*aligned)) return aligned;
  }
  return reading_of(std::move(sample), start.options);
}

CsvReading single_column(const CsvStart& start) {
  const bool may_hold_commas = start.suffix == TableSuffix::Tsv || start.has_decimal_commas;
  const char delimiter = start.options.delimiter.value_or(may_hold_commas ? '\t' : ',');
  CsvReading reading{
      start.sample(delimiter, delimiter == ' ' ? CsvPadding::Aligned : CsvPadding::None)};
  if (reading.sample.rows.empty()) return reading;
  if (!(start.options.header_line > 0U)) reading.header = count_comments(reading.sample.rows);
  // Only a name above numbers, after a blank row, shows that the text before it was a title.
  const SampleRows rows = reading.table();
  const auto block =
      std::find_if(rows.begin() + 1, rows.end(), std::mem_fn(&SampleRow::follows_blank_row));
  if (!start.options.header_line && block != rows.end() && has_only_names({block, rows.end()})) {
    reading.header += static_cast<std::size_t>(block - rows.begin());
    doubt_titles(reading);
  }
  if (!fits(reading.table(), Fit::EveryRow) || reading.table()[0].cells.size() > 1)
    reading.fit = Fit::HeaderAlone;
  take_in_hash_rows(reading, start.options);
  return reading;
}

/// Keeps the readings that pass, if there are any.
template <class Test>
void narrow(Readings& readings, Test passes) {
  if (std::ranges::any_of(readings, passes)) std::erase_if(readings, std::not_fn(passes));
}

Readings delimited_readings(const CsvStart& start) {
  const std::string delimiters =
      start.options.delimiter ? std::string{*start.options.delimiter} : ",;\t|\x01";  // And Hive's.
  Readings readings;
  for (const char delimiter : delimiters) {
    if (start.text.find(delimiter) == std::string_view::npos) continue;
    if (auto reading = reading_with(delimiter, start)) readings.push_back(std::move(*reading));
  }
  if (start.suffix == TableSuffix::Tsv)
    narrow(readings, [](auto& each) { return each.sample.dialect.delimiter == '\t'; });
  for (const Fit fit : {Fit::NextRow, Fit::EveryRow})
    narrow(readings, [&](auto& each) { return each.fit >= fit; });
  // The first full row is the header, whichever delimiter fills it.
  std::uint64_t line = UINT64_MAX;
  for (const CsvReading& each : readings) line = std::min(line, each.table()[0].line);
  narrow(readings, [&](auto& each) { return each.table()[0].line == line; });
  if (start.has_decimal_commas)
    narrow(readings, [](auto& each) { return each.sample.dialect.delimiter != ','; });
  return readings;
}

/// A space is more often just text, as in "70 kg". So it separates only numbers and R's quoted
/// cells. Words beside numbers, in a file such as labels.txt that is not named like CSV, fit either
/// way.
Readings spaced_readings(CsvReading single, const CsvStart& start) {
  std::optional<CsvReading> spaced =
      start.options.delimiter ? std::nullopt : reading_with(' ', start);
  const auto is_certain = [](SampleRows table) {
    return has_only_numbers(table) || (table[0].starts_with_quote && table[0].cells[0].empty());
  };
  const auto is_table = [&](SampleRows table) {
    return is_certain(table) || (start.suffix == TableSuffix::Other && has_number(table.back()));
  };
  if (!spaced || spaced->fit != Fit::EveryRow || !is_table(spaced->table()) ||
      (has_titles(*spaced) && !is_set_apart(*spaced) && !has_only_names(spaced->table()))) {
    return {std::move(single)};
  }
  if (!is_certain(spaced->table()) || has_only_numbers(single.table()))  // 1 200
    return {std::move(*spaced), std::move(single)};
  return {std::move(*spaced)};
}

}  // namespace

CsvSample CsvStart::sample(char delimiter, CsvPadding padding) const {
  return {text,
          is_whole,
          {delimiter, options.quotes.value_or(true), options.backslash_escapes, padding},
          from_line};
}

Readings list_readings(const CsvStart& start) {
  Readings readings = delimited_readings(start);
  if (readings.empty()) return spaced_readings(single_column(start), start);
  CsvReading& split = readings[0];
  const char delimiter = split.sample.dialect.delimiter;
  const std::size_t first_row = count_comments(split.sample.rows);
  if (!has_titles(split) || split.sample.rows[first_row].cells.size() > 1) return readings;

  // What seems a title may be the name of a single column, whose values are like "Action|Comedy".
  CsvReading single = single_column(start);
  if (single.sample.rows.empty() || single.fit != Fit::EveryRow) return readings;
  const bool has_names = has_only_names(split.table());
  const bool has_few_titles = split.header <= split.table().size();
  const bool could_be_table =
      has_names || (split.fit == Fit::EveryRow && (has_few_titles || is_set_apart(split)));
  if (!could_be_table || (delimiter == ',' && !is_set_apart(split)))
    return spaced_readings(std::move(single), start);
  const bool is_table = is_set_apart(split) ? has_names || has_few_titles : delimiter == '\t';
  if (!is_table) split.other_header = first_row;
  return readings;
}

}  // namespace tfkeep
