#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "formats/compression/input_stream.h"

namespace tfkeep::formats {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// A row of a text file that cannot be read, and that a caller may choose to skip.
struct BadRow {
  std::uint64_t line = 0;
  std::string cause;
  std::string remedy;

  [[nodiscard]] Error error_in(const Path& path) const;
};

/// How many lines end in `text`, at LF, CRLF or a bare CR.
std::uint64_t count_line_ends(std::string_view text);

/// Throws Corrupt, naming the line, unless `text` is UTF-8.
void require_utf8(std::string_view text, const Path& path, std::uint64_t first_line);

/// For text with zeros in it, as UTF-16 has.
Error not_utf8(const Path& path);

/// Whether to wait for a pipe to fill each piece, or to pass its text on as it arrives.
enum class Pace { Batched, Live };

/// A text file, plain or gzipped, as pieces of UTF-8 without a byte-order mark. One thread at a
/// time.
class TextStream {
 public:
  /// This many zero bytes follow each piece, so that parsers may load a vector past its end.
  static constexpr std::size_t padding = 128;

  /// `encoding` is a name that iconv knows; empty for UTF-8, which is passed on unchecked.
  TextStream(std::shared_ptr<File> file, const std::string& encoding, Pace pace = Pace::Batched);

  /// What was given back, and about `size` more bytes, in `buffer`. Empty at the end.
  std::span<char> next(Buffer& buffer, std::size_t size);
  /// Returns the end of the last piece, which starts on `line`, to be read again. Throws
  /// Unsupported if it is too long to be a row.
  void give_back(std::string_view rest, std::uint64_t line);
  /// What was given back holds whole rows, so a live stream's next piece must not wait for more.
  void expect_whole_rows() noexcept { has_whole_rows_ = is_live_; }

  /// Whether the last piece reached the end of the file.
  [[nodiscard]] bool ended() const noexcept { return ended_; }
  /// Whether a piece may be short before the end.
  [[nodiscard]] bool is_live() const noexcept { return is_live_; }
  [[nodiscard]] const Path& path() const noexcept { return input_.file().path(); }
  [[nodiscard]] std::uint64_t file_offset() const noexcept { return input_.file_offset(); }

 private:
  std::size_t read(MutableBytes target);
  std::size_t read_and_decode(MutableBytes target);

  InputStream input_;
  std::string encoding_;
  std::shared_ptr<void> decoder_;
  std::string undecoded_;
  std::string given_back_;
  bool is_live_;
  bool has_whole_rows_ = false;
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace tfkeep::formats
