#pragma once

// Reads one cell as a number, and says what the cell shows about its column's type.

#include <cstdint>
#include <string_view>

namespace tfkeep::formats {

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
inline constexpr Traits infinite = 1 << 10;
inline constexpr Traits placeholder = 1 << 11;  ///< NA, or only spaces
inline constexpr Traits text = 1 << 12;
inline constexpr Traits identifier = 1 << 13;     ///< 007, +1555, or too large for its type
inline constexpr Traits separated = 1 << 14;      ///< 1,234,567, or the wrong decimal mark
inline constexpr Traits flat = 1 << 15;           ///< A JSON scalar, or a list of them
inline constexpr Traits nested = 1 << 16;         ///< A JSON list of lists
inline constexpr Traits dressed = 1 << 17;        ///< $5, 5%, (5)
inline constexpr Traits above_numbers = 1 << 18;  ///< Text, where mostly numbers follow
inline constexpr Traits nan = 1 << 19;
inline constexpr Traits beyond_float = 1 << 20;  ///< 1e300, which is an identifier too
inline constexpr Traits typed = 1 << 21;         ///< Stored as a number, and not as text
inline constexpr Traits merged = 1 << 22;        ///< As float32, equal to another whole part's
inline constexpr Traits last_zero = 1 << 23;     ///< 8,20 or 8,0

inline constexpr Traits not_finite = infinite | nan;
inline constexpr Traits fits_int64 = integer | wide_integer | whole_decimal | wide_decimal;
inline constexpr Traits fits_float = fits_int64 | fraction | not_finite;
/// No later cell can make such a column anything but text.
inline constexpr Traits final = text | identifier | separated | dressed;
}  // namespace trait

struct Number {
  std::int64_t integer = 0;  ///< The whole part, if it fits.
  float real = 0;            ///< With any of trait::fits_float; the nearest float32.
  Traits traits = 0;         ///< None for an empty cell.
};

/// The characters that may be a decimal mark; the same one twice if only one may.
struct DecimalMarks {
  char first = '.';
  char second = '.';
};

/// Reads any cell. Spaces around it do not count. `exact` gets the nearest double, if the traits
/// have any of fits_float and beyond_float.
Number read_number(std::string_view cell, DecimalMarks marks, double* exact = nullptr);

/// A set of the ways in which programs print numbers. Cells that have none in common, as 8,20 and
/// 3,4 have, may be lists of labels rather than numbers with decimal commas.
using PrintStyles = std::uint32_t;

namespace print_style {
inline constexpr PrintStyles shortest = 1 << 0;            ///< 8,2 and 5, as in Excel and R
inline constexpr PrintStyles shortest_with_mark = 1 << 1;  ///< 8,2 and 5,0, as in Python
inline constexpr PrintStyles no_decimals = 1 << 2;  ///< Each higher bit is one more fixed decimal.
inline constexpr PrintStyles of_integer = shortest | no_decimals;
inline constexpr PrintStyles any = ~PrintStyles{0};
}  // namespace print_style

/// The styles that could have printed `cell` with a decimal comma. Any, unless it is plain digits.
PrintStyles print_styles_of(std::string_view cell);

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

}  // namespace tfkeep::formats
