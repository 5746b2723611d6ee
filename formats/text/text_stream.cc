#include "formats/text/text_stream.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

constexpr std::size_t longest_row = std::size_t{64} << 20;

}  // namespace

Error BadRow::error_in(const Path& path) const {
  return {ErrorCode::Corrupt, Location{path}, fmt::format("line {}: {}", line, cause), remedy};
}

std::uint64_t count_line_ends(std::string_view text) {
  std::uint64_t count = 0;
  for (const char end : {'\r', '\n'}) {
    for (std::size_t at = text.find(end); at != std::string_view::npos;
         at = text.find(end, at + 1)) {
      count += end == '\n' && at != 0 && text[at - 1] == '\r' ? 0 : 1;
    }
  }
  return count;
}

void require_utf8(std::string_view text, const Path& path, std::uint64_t first_line) {
  const std::size_t sound = utf8_prefix_size(text);
  if (sound == text.size()) return;
  throw BadRow{first_line + count_line_ends(text.substr(0, sound)),
               fmt::format("byte {:#04x} is not UTF-8", static_cast<std::uint8_t>(text[sound])),
               "if this is text, name its encoding, as in --encoding windows-1252 or utf-16"}
      .error_in(path);
}

Error not_utf8(const Path& path) {
  return {ErrorCode::WrongKind, Location{path}, "line 1: this is not UTF-8 text",
          "if it is text, name its encoding, as in --encoding utf-16"};
}

TextStream::TextStream(std::shared_ptr<File> file, const std::string& encoding, Pace pace)
    : input_(std::move(file), InputStream::Accept::Gzip),
      encoding_(encoding),
      is_live_(pace == Pace::Live && !input_.file().size() &&
               input_.compression() == Compression::None) {
  if (encoding.empty()) return;
  iconv_t decoder = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(decoder) == -1) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("unknown encoding {}", quote(encoding)),
                "choose one that `iconv -l` lists");
  }
  decoder_.reset(decoder, iconv_close);
}

std::size_t TextStream::read(MutableBytes target) {
  const std::size_t count = is_live_ ? input_.read_some(target) : input_.read(target);
  ended_ = is_live_ ? count == 0 : count < target.size();
  if (const auto fault = ended_ ? input_.fault() : std::nullopt) throw Error(*fault);
  return count;
}

std::size_t TextStream::read_and_decode(MutableBytes target) {
  // One byte of any encoding makes at most four of UTF-8.
  const std::size_t held = undecoded_.size();
  undecoded_.resize(target.size() / 4);
  undecoded_.resize(held + read(std::as_writable_bytes(std::span(undecoded_)).subspan(held)));
  char* from = undecoded_.data();
  std::size_t left = undecoded_.size();
  char* to = reinterpret_cast<char*>(target.data());
  std::size_t room = target.size();
  if (iconv(decoder_.get(), &from, &left, &to, &room) == static_cast<std::size_t>(-1) &&
      (errno != EINVAL || ended_)) {
    const bool is_plain = input_.compression() == Compression::None;
    throw Error(ErrorCode::Corrupt,
                Location{path(), is_plain ? std::optional(file_offset() - left) : std::nullopt},
                fmt::format("the text is not valid {}", encoding_), "check --encoding");
  }
  if (ended_) iconv(decoder_.get(), nullptr, nullptr, &to, &room);
  undecoded_.erase(0, undecoded_.size() - left);
  return target.size() - room;
}

std::span<char> TextStream::next(Buffer& buffer, std::size_t size) {
  // Growing with an unfinished row keeps the rescanning of it linear.
  const std::size_t held = given_back_.size();
  size = std::max(size, held / 4);
  buffer.grow(held + size + padding);
  char* const data = reinterpret_cast<char*>(buffer.data());
  std::ranges::copy(given_back_, data);
  given_back_.clear();
  std::size_t end = held;
  if (!ended_ && !std::exchange(has_whole_rows_, false)) {
    const MutableBytes room = buffer.bytes().subspan(held, size);
    end += decoder_ ? read_and_decode(room) : read(room);
  }
  if (ended_ && end != 0 && data[end - 1] == '\x1a') --end;  // Windows' `copy` ends a file so.
  std::fill_n(data + end, padding, '\0');
  std::string_view text(data, end);
  while (!started_ && text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  started_ = true;
  return std::span(data, end).last(text.size());
}

void TextStream::give_back(std::string_view rest, std::uint64_t line) {
  if (rest.size() > longest_row) {
    throw Error(ErrorCode::Unsupported, Location{path()},
                fmt::format("line {}: the row is longer than {}", line, byte_size(longest_row)),
                "look there for a quote or bracket that is never closed");
  }
  given_back_ = rest;
}

}  // namespace tfkeep::formats
