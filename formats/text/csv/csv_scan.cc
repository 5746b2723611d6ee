#include "formats/text/csv/csv_scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/simd.h"
#include "formats/text/cell_text.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "formats/text/csv/csv_scan.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tfkeep::formats::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// One bit for each of the 64 bytes at `block` that passes `test`.
template <class Test>
HWY_INLINE std::uint64_t bits_where(const std::uint8_t* block, Test test) {
  const hn::CappedTag<std::uint8_t, 64> tag;
  std::uint64_t bits = 0;
  for (std::size_t at = 0; at < 64; at += hn::Lanes(tag)) {
    std::uint8_t part[8] = {};
    hn::StoreMaskBits(tag, test(tag, hn::LoadU(tag, block + at)), part);
    bits |= load<std::uint64_t>(part) << at;
  }
  return bits;
}

struct Equals {
  char wanted;
  template <class Tag, class Vector>
  HWY_INLINE auto operator()(Tag tag, Vector bytes) const {
    return hn::Eq(bytes, hn::Set(tag, static_cast<std::uint8_t>(wanted)));
  }
};

struct IsNotAscii {
  template <class Tag, class Vector>
  HWY_INLINE auto operator()(Tag tag, Vector bytes) const {
    return hn::TestBit(bytes, hn::Set(tag, 0x80));
  }
};

/// Each bit becomes the parity of the bits up to it: set from an opening quote to its closing one.
HWY_INLINE std::uint64_t running_parity(std::uint64_t bits) {
  for (int shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
  return bits;
}

/// Whether the quote at `at` is the first thing in its cell, after the dialect's one space.
inline bool follows_padded_delimiter(std::string_view text, std::size_t at,
                                     const CsvDialect& dialect) {
  return dialect.padding != CsvPadding::None && at >= 2 && text[at - 1] == ' ' &&
         text[at - 2] == dialect.delimiter;
}

/// The bytes that a backslash escapes. `carried` is 1 if the first is one, and is left for the next
/// block.
inline std::uint64_t escaped_by(std::uint64_t backslashes, std::uint64_t& carried) {
  std::uint64_t escaped = std::exchange(carried, 0);
  while ((backslashes &= ~escaped) != 0) {
    const std::uint64_t first = backslashes & (0 - backslashes);
    escaped |= first << 1;
    carried = first >> 63;
    backslashes ^= first;
  }
  return escaped;
}

void index_blocks(std::string_view text, const CsvDialect& dialect, CsvIndex& index) {
  std::uint64_t carried_inside = 0;
  std::uint64_t carried_return = 0;
  std::uint64_t carried_edge = 1;
  std::uint64_t carried_escape = 0;
  std::uint64_t non_ascii = 0;
  std::uint64_t quoted_line_ends = 0;
  std::uint64_t line_ends = 0;
  for (std::size_t at = 0; at < text.size(); at += 64) {
    const auto* const block = reinterpret_cast<const std::uint8_t*>(text.data() + at);
    const std::uint64_t returns = bits_where(block, Equals{'\r'});
    const std::uint64_t feeds = bits_where(block, Equals{'\n'});
    const std::uint64_t delimiters = bits_where(block, Equals{dialect.delimiter});
    std::uint64_t quotes = dialect.quotes ? bits_where(block, Equals{'"'}) : 0;
    if (dialect.backslash_escapes)
      quotes &= ~escaped_by(bits_where(block, Equals{'\\'}), carried_escape);
    non_ascii |= bits_where(block, IsNotAscii{});
    const std::uint64_t lines = returns | (feeds & ~(returns << 1 | carried_return));
    carried_return = returns >> 63;
    line_ends += hwy::PopCount(lines);

    std::uint64_t inside = carried_inside;
    if (quotes != 0) {
      index.has_quotes = true;
      // A quote opens only after a separator or a closing quote. Others, as in 5" disk, are text.
      for (std::uint64_t judged = 0;;) {
        inside = running_parity(quotes) ^ carried_inside;
        const std::uint64_t edges = (delimiters | returns | feeds | quotes) << 1 | carried_edge;
        const std::uint64_t doubtful = quotes & inside & ~edges & ~judged;
        if (doubtful == 0) break;
        const std::uint64_t first = doubtful & (0 - doubtful);
        judged |= first;
        if (!follows_padded_delimiter(text, at + std::countr_zero(first), dialect)) quotes ^= first;
      }
      carried_inside = 0 - (inside >> 63);
    }
    carried_edge = (delimiters | returns | feeds | quotes) >> 63;
    quoted_line_ends |= lines & inside;

    std::uint64_t ends = (delimiters | lines) & ~inside;
    std::uint32_t* out = index.ends.room(64 + 4);
    index.ends.set_end(out + hwy::PopCount(ends));
    // Four at a time whether or not there are four: the loop's end is then easier to predict.
    for (; ends != 0; out += 4) {
#pragma GCC unroll 4
      for (int step = 0; step < 4; ++step, ends &= ends - 1) {
        const int bit = std::countr_zero(ends) & 63;
        out[step] = static_cast<std::uint32_t>(at + bit + (lines >> bit << 31));
      }
    }
  }
  index.line_ends = line_ends;
  index.is_ascii = non_ascii == 0;
  index.has_quoted_line_ends = quoted_line_ends != 0;
  index.ends_inside_quotes = carried_inside != 0;
}

}  // namespace tfkeep::formats::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep::formats {

void index_csv(std::string_view text, const CsvDialect& dialect, CsvIndex& index) {
  index.ends.clear();
  index.has_quotes = false;
  TFKEEP_SIMD_DISPATCH(index_blocks)(text, dialect, index);
}

bool CsvRowCursor::next(Array<CsvCell>& cells) {
  if (next_end_ == index_.ends.size()) return false;
  CsvCell* const first = cells.room(index_.ends.size() - next_end_);
  CsvCell* out = first;
  const std::uint32_t* ends = index_.ends.data() + next_end_;
  std::uint32_t begin = begin_;
  for (; *ends < CsvIndex::row_end; begin = *ends++ + 1) *out++ = {begin, *ends - begin};
  const std::uint32_t end = *ends - CsvIndex::row_end;
  *out++ = {begin, end - begin};
  next_end_ += static_cast<std::size_t>(out - first);
  const char* const text = text_.data();
  begin_ = end + (text[end] == '\r' && text[end + 1] == '\n' ? 2 : 1);
  line_ = next_line_++;
  has_stray_quote_ = false;

  if (dialect_.padding != CsvPadding::None) out = unpad({first, out});
  cells.set_end(out);
  if (index_.has_quotes) {
    for (CsvCell* cell = first; cell != out; ++cell) {
      if (text[cell->begin] == '"' && cell->size != 0) unquote(*cell);
    }
  }
  return true;
}

CsvCell* CsvRowCursor::unpad(std::span<CsvCell> row) const {
  const bool is_aligned = dialect_.padding == CsvPadding::Aligned;
  for (CsvCell& cell : row.subspan(is_aligned ? 0 : 1)) {
    std::string_view text(text_.data() + cell.begin, cell.size);
    text = is_aligned ? trimmed(text) : text.substr(text.starts_with(' ') ? 1 : 0);
    cell = {static_cast<std::uint32_t>(text.data() - text_.data()),
            static_cast<std::uint32_t>(text.size())};
  }
  if (!is_aligned || dialect_.delimiter != ' ') return row.data() + row.size();
  CsvCell* const end = std::remove_if(row.data(), row.data() + row.size(),
                                      [](CsvCell cell) { return cell.size == 0; });
  return std::max(end, row.data() + 1);  // A blank line keeps one cell.
}

void CsvRowCursor::unescape(CsvCell& cell, const char* closing_quote) {
  char* const begin = text_.data() + cell.begin + 1;
  char* out = begin;
  for (const char* at = begin; at < closing_quote; *out++ = *at++) {
    const bool escapes = *at == '\\' && (at[1] == '"' || at[1] == '\\');
    at += escapes ? 1 : 0;
    has_stray_quote_ |= escapes ? at == closing_quote : *at == '"';
  }
  cell = {cell.begin + 1, static_cast<std::uint32_t>(out - begin)};
}

inline void CsvRowCursor::unquote(CsvCell& cell) {
  char* const begin = text_.data() + cell.begin + 1;
  char* end = begin + cell.size - 1;
  if (index_.has_quoted_line_ends) next_line_ += count_line_ends({begin, end});
  while (end > begin && end[-1] == ' ') --end;
  if (end == begin || end[-1] != '"') {
    has_stray_quote_ = true;
    return;
  }
  --end;
  if (dialect_.backslash_escapes) return unescape(cell, end);
  // The closing quote ends every search.
  char* out = static_cast<char*>(rawmemchr(begin, '"'));
  for (const char* quote = out; quote != end;) {
    if (quote + 1 == end || quote[1] != '"') {
      has_stray_quote_ = true;
      return;
    }
    const char* const from = quote + 1;
    quote = static_cast<const char*>(rawmemchr(from + 1, '"'));
    out = std::copy(from, quote, out);
  }
  cell = {cell.begin + 1, static_cast<std::uint32_t>(out - begin)};
}

bool are_blank(const char* text, std::span<const CsvCell> cells) {
  for (const CsvCell cell : cells) {
    for (const char character : std::string_view(text + cell.begin, cell.size)) {
      if (character != ' ' && character != '\t') return false;
    }
    if (is_quoted(text, cell)) return false;
  }
  return true;
}

BadRow unclosed_quote(std::uint64_t line) {
  return {line, "a quote is never closed", fmt::format("close it, {}", quoting_options)};
}

}  // namespace tfkeep::formats
#endif
