#pragma once

// The two steps from CSV text to cells. csv_reader.h is the interface for reading a file.

#include <tfkeep/array.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "formats/text/text_stream.h"

namespace tfkeep::formats {

/// The spaces around a cell that are no part of it. Aligned between spaces, no cell is empty.
enum class CsvPadding : std::uint8_t { None, OneSpace, Aligned };

struct CsvDialect {
  char delimiter = ',';
  bool quotes = true;
  bool backslash_escapes = false;
  CsvPadding padding = CsvPadding::None;
};

/// Where the cells of a piece of text end.
struct CsvIndex {
  static constexpr std::uint32_t row_end = 1U << 31;

  /// The position of each delimiter and line end outside quotes; a line end has row_end added.
  /// CRLF is one entry, at its CR.
  Array<std::uint32_t> ends;
  std::uint64_t line_ends = 0;  ///< Inside quotes or not.
  bool has_quotes = false;
  bool has_quoted_line_ends = false;
  bool is_ascii = true;
  bool ends_inside_quotes = false;
};

/// Indexes `text`, which starts at the start of a row and is followed by TextStream's padding.
/// A quote is special only at the start of a cell.
void index_csv(std::string_view text, const CsvDialect& dialect, CsvIndex& index);

/// A cell's place in its text, without its quotes.
struct CsvCell {
  std::uint32_t begin;
  std::uint32_t size;
};

/// Walks the rows of indexed text, removing quotes in place.
class CsvRowCursor {
 public:
  CsvRowCursor(std::span<char> text, const CsvDialect& dialect, const CsvIndex& index,
               std::uint64_t first_line)
      : text_(text), dialect_(dialect), index_(index), next_line_(first_line) {}

  /// Appends the next row's cells; false at the end. The index must end with a row.
  bool next(Array<CsvCell>& cells);

  [[nodiscard]] std::uint64_t line() const noexcept { return line_; }
  [[nodiscard]] std::uint64_t next_line() const noexcept { return next_line_; }
  /// Where the next row starts.
  [[nodiscard]] std::size_t offset() const noexcept { return begin_; }
  /// Whether the last row has a cell with text after its closing quote.
  [[nodiscard]] bool has_stray_quote() const noexcept { return has_stray_quote_; }

 private:
  /// Returns the row's new end.
  CsvCell* unpad(std::span<CsvCell> row) const;
  void unquote(CsvCell& cell);
  void unescape(CsvCell& cell, const char* closing_quote);

  std::span<char> text_;
  const CsvDialect& dialect_;
  const CsvIndex& index_;
  std::size_t next_end_ = 0;
  std::uint32_t begin_ = 0;
  std::uint64_t line_ = 0;
  std::uint64_t next_line_;
  bool has_stray_quote_ = false;
};

/// Whether a cell that CsvRowCursor gave stood in quotes.
inline bool is_quoted(const char* text, CsvCell cell) {
  return cell.begin != 0 && text[cell.begin - 1] == '"';
}

/// Whether the cells have no quotes, and hold nothing but spaces and tabs.
bool are_blank(const char* text, std::span<const CsvCell> cells);

/// The remedy for quotes that break the rules of RFC 4180.
inline constexpr const char* quoting_options =
    "pass --no-quotes if quotes are ordinary text, or --backslash-escapes if they are written \\\"";

BadRow unclosed_quote(std::uint64_t line);

}  // namespace tfkeep::formats
