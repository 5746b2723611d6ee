#include "formats/text/csv/csv_readings.h"

#include <algorithm>
#include <functional>

#include "formats/text/cell_text.h"

namespace tfkeep::formats {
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

/// Whether a row is one text: "Prices", a spreadsheet's "Prices,,", or "Prices, by day" in a table
/// that has no spaces after its delimiters.
bool is_one_text(const SampleRow& row, const CsvSample& sample) {
  if (row.used <= 1) return true;
  if (!row.is_padded) return false;
  const auto last = std::find_if(sample.rows.rbegin(), sample.rows.rend(),
                                 [](const SampleRow& each) { return each.used > 1; });
  return &*last == &row || !last->is_padded;
}

/// The rows above the header, without the comments that they start with.
SampleRows titles_of(const CsvReading& reading) {
  const SampleRows above = SampleRows(reading.sample.rows).first(reading.header);
  return {std::ranges::find_if_not(above, &SampleRow::starts_with_hash), above.end()};
}

/// Whether a blank row parts the header, and any comments on it, from the titles.
bool is_set_apart(const CsvReading& reading) {
  const SampleRows rows = reading.sample.rows;
  std::size_t at = reading.header;
  while (at > 0 && !rows[at].follows_blank_row && rows[at - 1].starts_with_hash) --at;
  return rows[at].follows_blank_row;
}

/// The first row of several cells that the rows below it fit, and that is wider than those above.
std::optional<std::size_t> first_full_row(const CsvSample& sample, Fit fit) {
  const SampleRows rows = sample.rows;
  const bool has_only_comments = std::ranges::all_of(rows, &SampleRow::is_comment);
  std::size_t widest_title = 0;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const SampleRow& row = rows[at];
    if (row.is_comment && !has_only_comments) continue;
    const bool is_widest = widest_title == 0 || (row.used > widest_title && at + 1 < rows.size());
    if (row.cells.size() > 1 && is_widest && fits(rows.subspan(at), fit)) return at;
    if (!row.starts_with_hash)
      widest_title = std::max({widest_title, is_one_text(row, sample) ? 0 : row.used, 1UL});
  }
  return std::nullopt;
}

/// Titles and comments may have the table's width, as when a spreadsheet pads them. The header is
/// then the row after those of one text, or the names after "#" rows or after the first blank row.
void pass_full_titles(CsvReading& reading) {
  const SampleRows rows = reading.table();
  const auto move_to = [&](SampleRows::iterator row, auto could_be_header) {
    if (row == rows.begin() || row == rows.end() || !could_be_header({row, rows.end()}))
      return false;
    reading.header += static_cast<std::size_t>(row - rows.begin());
    return true;
  };
  const auto is_text = [&](auto& row) {
    return row.is_comment || is_one_text(row, reading.sample);
  };
  const auto is_not_data = [](SampleRows table) { return !looks_like_data(table); };
  if (move_to(std::ranges::find_if_not(rows, is_text), is_not_data)) return;
  if (move_to(std::ranges::find_if_not(rows, &SampleRow::starts_with_hash), has_only_names)) return;
  if (rows[0].cells[0].empty()) return;  // A title starts in the first column.
  move_to(std::ranges::find_if(rows.subspan(1), &SampleRow::follows_blank_row), has_only_names);
}

/// Taking a header for a title would lose data, so the header must stand out from the titles above
/// it, and they must not be a table themselves.
void doubt_titles(CsvReading& reading) {
  const SampleRows titles = titles_of(reading);
  if (titles.empty()) return;
  const bool is_apart = is_set_apart(reading);
  const auto is_title = [&](const SampleRow& row) {
    return row.starts_with_hash || is_one_text(row, reading.sample) ||
           (is_apart && row.used < reading.table()[0].used);
  };
  // "item," may be a header with an unnamed column, and one word above numbers may be a value.
  const bool may_be_header =
      titles[0].cells.size() == 2 && titles[0].used == 1 && count_names(reading.table()) < 2;
  // A writer of CSV would have quoted the commas if "Customer list" named a single column.
  const bool is_heading = titles.size() == 1 && titles[0].cells.size() == 1 &&
                          trimmed(titles[0].cells[0]).find(' ') != std::string_view::npos &&
                          reading.sample.dialect.delimiter == ',' && reading.fit == Fit::EveryRow &&
                          reading.table().size() > 2 && !reading.table()[0].is_padded &&
                          !looks_like_data(reading.table());
  const bool stands_out =
      is_apart || is_heading || (has_only_names(reading.table()) && !may_be_header);
  const bool are_table = titles.size() > 2 && has_only_names(titles);
  if (!stands_out || are_table || !std::ranges::all_of(titles, is_title))
    reading.other_header = reading.header - titles.size();
}

/// A comment of the table's width, right above it, may be its header or a row: "# of items,price".
void doubt_comments(CsvReading& reading, bool has_header) {
  const SampleRows rows = reading.sample.rows;
  const std::size_t width = reading.table()[0].cells.size();
  std::size_t first = reading.header;
  while (first > 0 && rows[first - 1].starts_with_hash && rows[first - 1].cells.size() == width)
    --first;
  if (first == reading.header) return;
  const SampleRows from_last = rows.subspan(reading.header - 1);
  const bool is_spaced = reading.sample.dialect.delimiter == ' ';  // Any comment has spaces.
  if (!has_header) {
    if (!is_spaced && !has_only_numbers(from_last)) reading.header = first;
  } else if (has_numpy_header(from_last)) {
    --reading.header;
  } else {
    const SampleRows table = reading.table();
    const bool header_follows = width == 1 ? has_only_names(table) : !looks_like_data(table);
    if (!header_follows || !(is_spaced || is_one_text(rows[first], reading.sample)))
      reading.other_header = first;
  }
}

/// Settles the rows around the first full one, unless an option has.
void find_header(CsvReading& reading, const CsvOptions& options) {
  if (options.header_line > 0U) return;
  if (!options.header_line) pass_full_titles(reading);
  doubt_titles(reading);
  doubt_comments(reading, !options.header_line);
}

std::optional<CsvReading> reading_of(CsvSample sample, const CsvOptions& options) {
  if (sample.rows.empty()) return std::nullopt;
  if (options.header_line != 0U &&
      has_row_names(sample.rows, sample.dialect.delimiter, options.header_line.has_value())) {
    sample.rows[0].cells.emplace(sample.rows[0].cells.begin());
    ++sample.rows[0].used;
  }
  CsvReading reading{std::move(sample)};
  if (options.header_line > 0U) reading.sample.rows[0].is_comment = false;
  for (const Fit fit : {Fit::EveryRow, Fit::NextRow, Fit::HeaderAlone}) {
    const std::optional<std::size_t> header = first_full_row(reading.sample, fit);
    if (!header || (options.header_line > 0U && *header != 0)) continue;
    reading.header = *header;
    reading.fit = fit;
    find_header(reading, options);
    if (!options.header_line || !reading.other_header) return reading;
    reading.other_header.reset();  // With --no-header, a row in doubt is data.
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
    if (aligned && aligned->fit == Fit::EveryRow && titles_of(*aligned).empty()) return aligned;
  }
  return reading_of(std::move(sample), start.options);
}

CsvReading single_column(const CsvStart& start) {
  const bool may_hold_commas = start.suffix == TableSuffix::Tsv || start.has_decimal_commas;
  const char delimiter = start.options.delimiter.value_or(may_hold_commas ? '\t' : ',');
  CsvReading reading{
      start.sample(delimiter, delimiter == ' ' ? CsvPadding::Aligned : CsvPadding::None)};
  const SampleRows rows = reading.sample.rows;
  if (rows.empty()) return reading;
  const auto first = std::ranges::find_if(rows, [](const SampleRow& row) {
    return !row.is_comment && !(row.starts_with_hash && row.cells.size() > 1);
  });
  if (first != rows.end() && !(start.options.header_line > 0U))
    reading.header = static_cast<std::size_t>(first - rows.begin());
  find_header(reading, start.options);
  if (!fits(reading.table(), Fit::EveryRow) || reading.table()[0].cells.size() > 1)
    reading.fit = Fit::HeaderAlone;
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
/// cells. Words beside numbers fit either way.
Readings spaced_readings(CsvReading single, const CsvStart& start) {
  std::optional<CsvReading> spaced =
      start.options.delimiter ? std::nullopt : reading_with(' ', start);
  if (!spaced || spaced->fit != Fit::EveryRow) return {std::move(single)};
  const SampleRows table = spaced->table();
  const bool is_certain =
      has_only_numbers(table) || (table[0].starts_with_quote && table[0].cells[0].empty());
  const bool doubts_titles = spaced->other_header && !titles_of(*spaced).empty();
  if (doubts_titles || !(is_certain || has_number(table.back()))) return {std::move(single)};
  if (is_certain && !has_only_numbers(single.table()))  // "1 200" may be one number.
    return {std::move(*spaced)};
  return {std::move(*spaced), std::move(single)};
}

}  // namespace

CsvSample CsvStart::sample(char delimiter, CsvPadding padding) const {
  CsvSample sample(text, is_whole,
                   {delimiter, options.quotes.value_or(true), options.backslash_escapes, padding},
                   from_line);
  if (!(options.header_line > 0U)) sample.drop_comments_among_numbers();
  return sample;
}

Readings list_readings(const CsvStart& start) {
  Readings readings = delimited_readings(start);
  if (readings.empty()) return spaced_readings(single_column(start), start);
  CsvReading& split = readings[0];
  const char delimiter = split.sample.dialect.delimiter;
  const SampleRows titles = titles_of(split);
  if (titles.empty() || titles[0].cells.size() > 1) return readings;

  // What seems a title may be the name of a single column, whose values are like "Action|Comedy".
  CsvReading single = single_column(start);
  if (single.sample.rows.empty() || single.fit != Fit::EveryRow) return readings;
  const bool has_bad_rows = split.fit != Fit::EveryRow && !has_only_names(split.table());
  if (has_bad_rows || (delimiter == ',' && !is_set_apart(split)))
    return spaced_readings(std::move(single), start);
  if (!is_set_apart(split) && delimiter != '\t') split.other_header = split.header - titles.size();
  return readings;
}

}  // namespace tfkeep::formats
