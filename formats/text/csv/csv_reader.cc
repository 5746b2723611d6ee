#include "formats/text/csv/csv_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

constexpr std::size_t sample_size = std::size_t{32} << 10;

/// Small enough that a chunk, its cells and what is made of them stay in a core's cache, but with
/// enough rows of a wide table to repay the work that each column costs.
std::size_t chunk_size(std::size_t width) {
  return std::clamp(width * 512, std::size_t{96} << 10, std::size_t{1} << 20);
}

/// Drops the index's entries past the last whole row, and returns where that row's line end stops.
/// Empty lines that may be values wait for the next chunk, which shows whether a row follows them.
std::size_t cut_after_last_row(std::string_view text, bool is_final, bool keeps_empty_lines,
                               CsvIndex& index) {
  for (; !index.ends.empty(); index.ends.resize(index.ends.size() - 1)) {
    if (index.ends.back() < CsvIndex::row_end) continue;
    const std::size_t end = index.ends.back() - CsvIndex::row_end;
    if (keeps_empty_lines && !is_final &&
        (end == 0 || text[end - 1] == '\n' || text[end - 1] == '\r')) {
      continue;
    }
    if (text.substr(end).starts_with("\r\n")) return end + 2;
    const bool may_be_half_of_crlf = text[end] == '\r' && end + 1 == text.size() && !is_final;
    if (!may_be_half_of_crlf) return end + 1;
  }
  return 0;
}

std::string_view text_at(const char* text, CsvCell cell) { return {text + cell.begin, cell.size}; }

/// As where files were joined with cat. The first cell may then have a byte-order mark.
bool repeats_header(const char* text, std::span<const CsvCell> row, const CsvLayout& layout) {
  const std::vector<std::string>& header = layout.header;
  const std::size_t last = layout.least_width - 1;
  if (layout.least_width < 2 || row.size() != header.size() ||
      text[row[last].begin] != header[last][0]) {
    return false;
  }
  std::string_view first = text_at(text, row[0]);
  if (first.starts_with(byte_order_mark)) {
    first.remove_prefix(byte_order_mark.size());
    if (first.size() >= 2 && first.starts_with('"')) first = first.substr(1, first.size() - 2);
  }
  return first == header[0] &&
         std::ranges::equal(row.subspan(1), std::span(header).subspan(1), {},
                            [&](CsvCell cell) { return text_at(text, cell); });
}

/// Whether a row of several lines is as good a table without its quotes. Many TSV files never
/// quote, and two stray quotes would then join all the rows between them into one cell.
bool encloses_rows(const char* text, std::span<const CsvCell> row) {
  std::size_t cells_on_line = 0;
  for (const CsvCell cell : row) {
    ++cells_on_line;
    for (const char character : text_at(text, cell)) {
      cells_on_line += character == '\t' ? 1 : 0;
      if (character == '\n' && std::exchange(cells_on_line, 1) != row.size()) return false;
    }
  }
  return cells_on_line == row.size();
}

bool is_comment_row(const char* text, std::span<const CsvCell> row, const CsvDialect& dialect) {
  const std::string_view first = text_at(text, row[0]);
  return first.starts_with('#') && (dialect.delimiter == ' ' || first.starts_with("# ")) &&
         !is_quoted(text, row[0]);
}

/// Spaces are a value if the row has a cell for each column.
bool is_blank_row(const char* text, std::span<const CsvCell> row, std::size_t width) {
  return are_blank(text, row) &&
         (row.size() != width || std::ranges::all_of(row, std::logical_not{}, &CsvCell::size));
}

}  // namespace

CsvReader::CsvReader(std::shared_ptr<File> file, const CsvOptions& options,
                     const std::string& encoding, std::optional<char> decimal_mark, Pace pace)
    : text_(std::move(file), encoding, pace), trusts_quotes_(options.quotes.has_value()) {
  if (const char delimiter = options.delimiter.value_or(',');
      delimiter == '\0' || std::string_view("\"\r\n").find(delimiter) != std::string_view::npos) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} cannot be a delimiter", quote({&delimiter, 1})));
  }
  if (options.header_rows != 1 && (options.header_rows == 0 || options.header_line == 0U)) {
    throw Error(ErrorCode::InvalidArgument, "a header has one row or more",
                "give either --header-rows or --no-header");
  }
  const CsvInput input{text_.path(), options, decimal_mark, text_.is_live()};
  Buffer buffer;
  for (std::size_t size = sample_size;; size *= text_.is_live() ? 1 : 2) {
    const std::span<char> piece = text_.next(buffer, size);
    std::string_view start(piece.data(), piece.size());
    const bool may_split_crlf = !text_.ended() && start.ends_with('\r');
    const auto found = may_split_crlf ? std::nullopt : find_csv_layout(start, text_.ended(), input);
    if (found) {
      layout_ = *found;
      line_ = layout_.data_line;
      start.remove_prefix(layout_.data_offset);
    }
    text_.give_back(start, line_);
    if (found) break;
  }
  text_.expect_whole_rows();
}

bool CsvReader::read(CsvChunk& chunk) {
  for (;;) {
    std::span<char> piece = text_.next(chunk.buffer_, chunk_size(layout_.names.size()));
    if (piece.empty() && text_.ended()) return false;
    if (text_.ended() && piece.back() != '\n' && piece.back() != '\r') {
      piece = {piece.data(), piece.size() + 1};  // Takes the first byte of the padding.
      piece.back() = '\n';
    }
    const std::string_view text(piece.data(), piece.size());
    index_csv(text, layout_.dialect, chunk.index_);
    const std::size_t size =
        cut_after_last_row(text, text_.ended(), layout_.keeps_empty_lines, chunk.index_);
    if (size == 0 && text_.ended()) throw unclosed_quote(line_).error_in(text_.path());
    chunk.text_ = piece.first(size);
    chunk.first_line_ = line_;
    chunk.file_offset_ = text_.file_offset();
    line_ += chunk.index_.line_ends - count_line_ends(text.substr(size));
    text_.give_back(text.substr(size), line_);
    if (size != 0) return true;
  }
}

inline std::optional<BadRow> CsvReader::fault_in(const char* text, std::span<const CsvCell> row,
                                                 const CsvRowCursor& cursor) const {
  const std::size_t width = layout_.names.size();
  const std::uint64_t line = cursor.line();
  const bool spans_lines = cursor.next_line() != line + 1;
  if (line == layout_.underline_line || repeats_header(text, row, layout_)) {
    return BadRow{line,
                  line == layout_.underline_line ? "the row underlines the header"
                                                 : "the row repeats the header",
                  "pass --header-line if it is data"};
  }
  if (layout_.is_numeric && is_comment_row(text, row, layout_.dialect))
    return BadRow{line, "the row is a comment among numbers", "quote its first cell if it is data"};
  if (cursor.has_stray_quote())
    return BadRow{line, "a quoted cell goes on after its closing quote", quoting_options};
  if (row.size() < layout_.least_width ||
      (row.size() > width && !are_blank(text, row.subspan(width)))) {
    return BadRow{
        line,
        fmt::format("the row has {}, but the table has {}", counted(row.size(), "cell"),
                    counted(width, "column")),
        spans_lines ? quoting_options : "mend the row, check --delimiter and --header-line"};
  }
  if (spans_lines && !trusts_quotes_ && layout_.dialect.delimiter == '\t' &&
      encloses_rows(text, row)) {
    return BadRow{
        line,
        fmt::format("a quote here closes only on line {}, and the lines between look like rows",
                    cursor.next_line() - 1),
        "pass --no-quotes if they are rows, or --quotes if they are one"};
  }
  return std::nullopt;
}

void CsvReader::split(CsvChunk& chunk) const {
  if (!chunk.index_.is_ascii) {
    require_utf8({chunk.text_.data(), chunk.text_.size()}, text_.path(), chunk.first_line_);
  }
  const std::size_t width = chunk.width_ = layout_.names.size();
  chunk.cells_.clear();
  chunk.lines_.clear();
  chunk.bad_rows_.clear();
  chunk.blank_rows_ = 0;
  CsvRowCursor cursor(chunk.text_, layout_.dialect, chunk.index_, chunk.first_line_);
  const std::string_view text(chunk.text_.data(), chunk.text_.size());
  const std::size_t rows_end = layout_.keeps_empty_lines ? text.find_last_not_of("\r\n") + 1 : 0;
  for (std::size_t kept = 0; cursor.next(chunk.cells_); chunk.cells_.resize(kept)) {
    const std::span<const CsvCell> row = std::span(chunk.cells_).subspan(kept);
    if (is_blank_row(chunk.text(), row, width) && (row.size() > 1 || cursor.offset() >= rows_end)) {
      ++chunk.blank_rows_;
    } else if (std::optional<BadRow> fault = fault_in(chunk.text(), row, cursor)) {
      chunk.bad_rows_.push_back(std::move(*fault));
    } else {
      kept += width;
      while (chunk.cells_.size() < kept) chunk.cells_.push_back({});
      chunk.lines_.push_back(cursor.line());
    }
  }
}

}  // namespace tfkeep::formats
