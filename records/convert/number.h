#pragma once

// Reads one cell as a number, and says what the cell shows about its column's type.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "base/bytes.h"

namespace tfkeep {

/// A set of the bits below. A column's type follows from the union of its cells' traits.
using Traits = std::uint32_t;

namespace trait {
inline constexpr Traits integer = 1 << 0;         ///< 12
inline constexpr Traits wide_integer = 1 << 1;    ///< 16777217, which float32 cannot hold
inline constexpr Traits whole_decimal = 1 << 2;   ///< 12.0
inline constexpr Traits wide_decimal = 1 << 3;    ///< 16777217.0
inline constexpr Traits fraction = 1 << 4;        ///< 1.5, 1e3
inline constexpr Traits rounded = 1 << 5;         ///< Any of these, if float32 loses a digit of it
inline constexpr Traits point = 1 << 6;           ///< 1.5
inline constexpr Traits point_or_group = 1 << 7;  ///< 1.234
inline constexpr Traits comma = 1 << 8;           ///< 1,5
inline constexpr Traits comma_or_group = 1 << 9;  ///< 1,234
inline constexpr Traits not_finite = 1 << 10;     ///< nan, inf
inline constexpr Traits placeholder = 1 << 11;    ///< NA, or only spaces
inline constexpr Traits text = 1 << 12;
inline constexpr Traits identifier = 1 << 13;  ///< 007, +1555, or too large for its type
inline constexpr Traits separated = 1 << 14;   ///< 1,234,567, or the wrong decimal mark
inline constexpr Traits flat = 1 << 15;        ///< A JSON scalar, or a list of them
inline constexpr Traits nested = 1 << 16;      ///< A JSON list of lists

inline constexpr Traits fits_int64 = integer | wide_integer | whole_decimal | wide_decimal;
inline constexpr Traits fits_float = fits_int64 | fraction | not_finite;
/// No later cell can make such a column anything but text.
inline constexpr Traits final = text | identifier | separated;
}  // namespace trait

struct Number {
  std::int64_t integer = 0;  ///< With any of trait::fits_int64.
  float real = 0;            ///< With any of trait::fits_float; the nearest float32.
  Traits traits = 0;         ///< None for an empty cell.
};

/// The characters that may be a decimal mark; the same one twice if only one may.
struct DecimalMarks {
  char first = '.';
  char second = '.';
};

/// Reads any cell. Spaces around it do not count.
Number read_number(std::string_view cell, DecimalMarks marks);

/// Rounding to double and then to float is wrong only from exactly between two floats.
inline bool lies_between_floats(double value) {
  return (std::bit_cast<std::uint64_t>(value) & 0x1fffffff) == 0x10000000;
}

Number number_of(float value);
Number number_of(double value);
Number number_of(std::uint64_t value);
inline Number number_of(std::int64_t value) {
  const std::uint64_t size =
      value < 0 ? 0 - static_cast<std::uint64_t>(value) : static_cast<std::uint64_t>(value);
  const bool is_wide = size >> 24 >= (size & (0 - size)) && size != 0;
  return {value, static_cast<float>(value),
          is_wide ? trait::wide_integer | trait::rounded : trait::integer};
}

/// read_number() for the usual cell, of up to 15 digits, with no branch that its length or its
/// being empty could mispredict. Reads 18 bytes from the cell's start, however short it is.
[[gnu::always_inline]] inline Number read_padded_number(std::string_view cell, DecimalMarks marks) {
  static constexpr std::int64_t powers[] = {1,      10,      100,      1000,     10000,
                                            100000, 1000000, 10000000, 100000000};
  static constexpr double real_powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8};
  const auto digits_at = [](const char* at) {
    return load<std::uint64_t>(at) ^ 0x3030303030303030;
  };
  const auto not_digits = [](std::uint64_t word) {
    return ((word + 0x7676767676767676) | word) & 0x8080808080808080;
  };
  const auto keep = [](std::uint64_t word, std::size_t count) {
    return word << (32 - 4 * count) << (32 - 4 * count);
  };
  const auto value_of = [](std::uint64_t word) {
    word = (word * 2561 >> 8 & 0x00ff00ff00ff00ff) * 6553601 >> 16;
    return static_cast<std::int64_t>((word & 0x0000ffff0000ffff) * 42949672960001 >> 32);
  };
  const std::size_t is_filled = cell.empty() ? 0 : 1;
  const std::size_t negative = static_cast<std::size_t>(*cell.data() == '-') & is_filled;
  const char* const start = cell.data() + negative;
  const std::size_t size = cell.size() - negative;
  const std::uint64_t first = digits_at(start);
  const std::size_t lead = std::min<std::size_t>(
      static_cast<std::size_t>(std::countr_zero(not_digits(first) >> 7 | std::uint64_t{1} << 63) +
                               1) /
          8,
      size);
  const char mark = start[lead];
  const auto has_mark =
      static_cast<std::size_t>((lead < size) & ((mark == marks.first) | (mark == marks.second)));
  const std::size_t rest = size - lead - has_mark;
  if (rest > 8) [[unlikely]]
    return read_number(cell, marks);

  const std::uint64_t second = keep(digits_at(start + lead + has_mark), rest);
  const std::int64_t before = value_of(keep(first, lead));
  const std::int64_t mantissa = before * powers[rest] + value_of(second);
  const std::size_t decimals = rest & (0 - has_mark);
  const double exact = static_cast<double>(mantissa) / real_powers[decimals];
  const bool starts_with_zero = *start == '0';
  if ((not_digits(second) != 0) | (lead < is_filled) | (starts_with_zero & (lead > 1)) |
      (rest < has_mark) | (lead + rest > 15) | (lies_between_floats(exact) & (has_mark != 0)))
      [[unlikely]] {
    return read_number(cell, marks);
  }
  const auto real = static_cast<float>(exact);
  const std::size_t last_zeros =
      std::min(static_cast<std::size_t>(std::countl_zero(second << 1 | 1) + 1) / 8, decimals);
  const double error =
      std::abs(double{real} * real_powers[decimals] - static_cast<double>(mantissa));
  const Traits is_rounded = error + error > real_powers[last_zeros] ? 1 : 0;
  const Traits is_whole = last_zeros == decimals ? 1 : 0;
  const Traits may_be_group =
      static_cast<Traits>((decimals == 3) & (lead <= 3) & !starts_with_zero);
  const auto marked = static_cast<Traits>(has_mark);
  const Traits traits = is_whole << (2 * marked + is_rounded) | (is_whole ^ 1) * trait::fraction |
                        is_rounded * trait::rounded |
                        marked * trait::point
                            << (may_be_group + 2 * static_cast<Traits>(mark == ','));
  const std::int64_t whole =
      mantissa ^ ((mantissa ^ before) & -static_cast<std::int64_t>(has_mark));
  const auto sign = -static_cast<std::int64_t>(negative);
  return {(whole ^ sign) - sign,
          std::bit_cast<float>(std::bit_cast<std::uint32_t>(real) |
                               static_cast<std::uint32_t>(negative << 31)),
          traits & (0 - static_cast<Traits>(is_filled))};
}

}  // namespace tfkeep
