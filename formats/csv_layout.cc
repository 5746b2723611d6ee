#include "formats/csv_layout.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/name_table.h"
#include "base/text.h"
#include "formats/csv_sample.h"
#include "formats/foreign_files.h"

namespace tfkeep {
namespace {

constexpr std::size_t enough_text = std::size_t{1} << 20;
constexpr std::size_t longest_header = std::size_t{16} << 20;

[[noreturn]] void refuse(const std::filesystem::path& path, std::uint64_t line, std::string cause,
                         std::string remedy) {
  throw BadRow{line, std::move(cause), std::move(remedy)}.error_in(path);
}

void require_text(std::string_view start, std::string_view first_line, bool is_whole,
                  const std::filesystem::path& path) {
  if (const auto foreign = foreign_file_error(start, path)) throw Error(*foreign);
  if (first_line.size() < start.size() || is_whole) require_utf8(first_line, path, 1);
  if (first_line.find('\0') != std::string_view::npos) throw not_utf8(path);
}

/// The delimiter that splits the most rows alike, and among those into the most cells.
CsvSample choose_delimiter(std::vector<CsvSample> samples, const std::filesystem::path& path) {
  const auto merit = [](const CsvSample& sample) {
    if (sample.width == 1 || sample.rows.empty()) return std::tuple(false, 0UL, false, 0UL);
    return std::tuple(true, sample.agreeing, sample.rows[0].cells.size() == sample.width,
                      sample.width);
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
  const auto splits_header = std::ranges::find_if(samples, [](const CsvSample& sample) {
    return !sample.rows.empty() && sample.rows[0].cells.size() > 1;
  });
  return samples[0].width == 1 && splits_header != samples.end() ? *splits_header : samples[0];
}

/// A space is more often just text, as in "70 kg" or "1 200".
bool is_split_by_spaces(const CsvSample& spaced) {
  return has_row_names(spaced.rows) || (spaced.width > 2 && spaced.agreeing == spaced.rows.size() &&
                                        has_only_numbers(spaced.rows));
}

/// Throws if the first of `rows` may not be the one and only header.
void require_plain_header(SampleRows rows, const std::filesystem::path& path) {
  if (starts_with_data(rows)) {
    refuse(path, rows[0].line, "the first row looks like data, not like names of columns",
           fmt::format("pass --no-header if it is data, or --header-line {} if not", rows[0].line));
  }
  if (has_second_header(rows)) {
    refuse(path, rows[1].line,
           "this row has words above the numbers, like a second header or units",
           fmt::format(
               "remove it, or pass --header-line {} if it is data, or {} if it names the columns",
               rows[0].line, rows[1].line));
  }
}

void name_columns(CsvLayout& layout, const SampleRow& header, bool has_names,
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

std::optional<CsvLayout> find_csv_layout(std::string_view start, bool is_whole,
                                         const CsvOptions& options,
                                         const std::filesystem::path& path, bool is_live) {
  is_whole &= start.size() <= longest_header;
  start = start.substr(0, longest_header);
  const std::string_view first_line = start.substr(0, start.find_first_of("\r\n"));
  require_text(start, first_line, is_whole, path);
  // Excel reads a first line such as "sep=;" as the delimiter.
  const bool declares = first_line.size() == 5 && first_line.starts_with("sep=");
  const std::uint64_t from_line =
      std::max<std::uint64_t>(options.header_line.value_or(1), declares ? 2 : 1);
  const auto sample_with = [&](CsvDialect dialect) {
    return CsvSample(start, is_whole, dialect, from_line);
  };
  std::string delimiters = declares ? std::string(1, first_line[4]) : ",;\t|\x01";  // Hive's last.
  if (options.delimiter) delimiters = *options.delimiter;

  std::vector<CsvSample> samples;
  for (const char delimiter : delimiters) {
    if (samples.empty() || start.find(delimiter) != std::string_view::npos)
      samples.push_back(sample_with({delimiter, options.quotes}));
  }
  CsvSample sample = choose_delimiter(std::move(samples), path);
  if (sample.is_too_wide && sample.rows.empty()) {
    throw Error(
        ErrorCode::Unsupported, Location{path},
        fmt::format("the table has more than {} columns", with_separators(most_csv_columns)),
        "check --delimiter");
  }
  if (start.size() < longest_header) {
    const std::size_t wanted_rows = start.size() < enough_text && !is_live ? sampled_rows : 2;
    if (!is_whole && sample.rows.size() < wanted_rows) return std::nullopt;
  } else if (sample.rows.empty()) {
    throw Error(ErrorCode::Unsupported, Location{path},
                "the first row is longer than " + byte_size(longest_header),
                "look there for a quote that is never closed");
  }
  if (sample.rows.empty()) {
    throw Error(ErrorCode::WrongKind, Location{path},
                sample.has_open_quote ? "the first row has a quote that is never closed"
                                      : "the file has no header and no rows",
                "check that it was saved whole");
  }
  if (sample.width == 1 && delimiters.size() > 1) {
    if (CsvSample spaced = sample_with({' ', options.quotes}); is_split_by_spaces(spaced))
      sample = std::move(spaced);
  }

  const bool has_header = options.header_line != 0;
  const bool names_rows = has_header && has_row_names(sample.rows);
  const std::optional<std::size_t> titles =
      options.header_line || names_rows ? 0 : count_titles(sample);
  if (!titles) {
    refuse(path, sample.rows[0].line,
           "this is either a title, or a header with fewer names than the rows below have cells",
           "give the header's line with --header-line, or check --delimiter");
  }
  const bool is_ruled = !options.header_line && has_rule(SampleRows(sample.rows).subspan(*titles),
                                                         sample.dialect.delimiter);
  if (is_ruled ||
      pads_every_delimiter(SampleRows(sample.rows).subspan(*titles), sample.dialect.delimiter)) {
    sample.dialect.padding = is_ruled ? CsvPadding::Aligned : CsvPadding::OneSpace;
    sample = sample_with(sample.dialect);
    if (sample.rows.size() <= *titles + (is_ruled ? 1 : 0))
      refuse(path, 1, "a quote is never closed", "close it");
  }
  CsvLayout layout{.dialect = sample.dialect, .title_rows = *titles};
  std::vector<SampleRow>& rows = sample.rows;
  rows.erase(rows.begin(), rows.begin() + static_cast<std::ptrdiff_t>(*titles));
  if (is_ruled) {
    layout.rule_line = rows[1].line;
    rows.erase(rows.begin() + 1);
  }
  SampleRow& header = rows[0];
  if (names_rows) header.cells.emplace(header.cells.begin());
  require_utf8(start.substr(0, header.end), path, 1);
  if (!options.header_line && !is_ruled) require_plain_header(rows, path);
  name_columns(layout, header, has_header, path);
  if (!options.header_line && is_unlike_data(rows)) layout.header = header.cells;
  if (layout.dialect.delimiter != ',') layout.decimal_mark = decimal_mark_of(rows);
  if (has_header || declares) {
    layout.data_offset =
        has_header ? header.end : std::min(start.find_first_not_of("\r\n", 5), header.end);
    layout.data_line = has_header ? header.next_line : header.line;
  }
  return layout;
}

}  // namespace tfkeep
