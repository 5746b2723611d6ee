#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "formats/text/csv/csv_layout.h"

namespace tfkeep::formats {

/// Some whole rows of a CSV file. Reuse one to keep its memory.
class CsvChunk {
 public:
  [[nodiscard]] std::size_t rows() const noexcept { return lines_.size(); }
  [[nodiscard]] std::string_view cell(std::size_t row, std::size_t column) const noexcept {
    const CsvCell place = cells_[row * width_ + column];
    return {text_.data() + place.begin, place.size};
  }
  /// The line on which each row starts.
  [[nodiscard]] std::span<const std::uint64_t> lines() const noexcept { return lines_; }
  /// Every row's cells in turn, as places in text(). TextStream's padding may be read past each.
  [[nodiscard]] std::span<const CsvCell> cells() const noexcept { return cells_; }
  [[nodiscard]] const char* text() const noexcept { return text_.data(); }

  /// Neither of these is among rows().
  [[nodiscard]] std::uint64_t blank_rows() const noexcept { return blank_rows_; }
  [[nodiscard]] const std::vector<BadRow>& bad_rows() const noexcept { return bad_rows_; }
  /// How much of the file had been read; for progress.
  [[nodiscard]] std::uint64_t file_offset() const noexcept { return file_offset_; }

 private:
  friend class CsvReader;

  Buffer buffer_;
  std::span<char> text_;
  CsvIndex index_;
  std::uint64_t first_line_ = 0;
  std::uint64_t file_offset_ = 0;
  std::size_t width_ = 0;
  Array<CsvCell> cells_;
  Array<std::uint64_t> lines_;
  std::uint64_t blank_rows_ = 0;
  std::vector<BadRow> bad_rows_;
};

/// Reads CSV or TSV, plain or gzipped, with any line ends:
///
///   for (CsvChunk chunk; reader.read(chunk);) {
///     reader.split(chunk);
///     ... chunk.bad_rows(), chunk.cell(row, column) ...
///   }
class CsvReader {
 public:
  /// Reads the header. `encoding` is as for TextStream.
  explicit CsvReader(std::shared_ptr<File> file, const CsvOptions& options = {},
                     const std::string& encoding = {}, std::optional<char> decimal_mark = {},
                     Pace pace = Pace::Batched);

  [[nodiscard]] const CsvLayout& layout() const noexcept { return layout_; }

  /// Takes the next rows' text; false at the end. One thread at a time.
  bool read(CsvChunk& chunk);
  /// Cuts that text into cells. Any thread may call it.
  void split(CsvChunk& chunk) const;

 private:
  [[nodiscard]] std::optional<BadRow> fault_in(const char* text, std::span<const CsvCell> row,
                                               const CsvRowCursor& cursor) const;

  TextStream text_;
  CsvLayout layout_;
  bool trusts_quotes_;
  std::uint64_t line_ = 1;
};

}  // namespace tfkeep::formats
