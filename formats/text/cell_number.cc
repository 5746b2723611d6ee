#include "formats/text/cell_number.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "formats/text/cell_text.h"

#include "base/text.h"

namespace tfkeep::formats {
namespace {

bool take(std::string_view& text, char first, char second) {
  const bool found = !text.empty() && (text[0] == first || text[0] == second);
  text.remove_prefix(found ? 1 : 0);
  return found;
}

/// Rounding to double and then to float is wrong only from exactly between two floats.
bool lies_between_floats(double value) {
  return (std::bit_cast<std::uint64_t>(value) & 0x1fffffff) == 0x10000000;
}

/// Half a unit in the decimal place `exponent`: by more than that, a digit is lost.
double half_unit(std::int64_t exponent) {
  constexpr int reach = 70;
  static const auto table = [] {
    std::array<double, 2 * reach + 1> halves{};
    for (int power = -reach; power <= reach; ++power)
      halves[power + reach] = 0.5000001 * std::pow(10.0, power);
    return halves;
  }();
  return table[static_cast<std::size_t>(std::clamp<std::int64_t>(exponent, -reach, reach) + reach)];
}

Number read_word(std::string_view cell, double& exact) {
  if (is_placeholder(cell)) return {.traits = trait::placeholder};
  const bool negative = cell.starts_with('-');
  take(cell, '-', '+');
  if (spells(cell, "nan")) return number_of(exact = std::numeric_limits<double>::quiet_NaN());
  if (spells(cell, "inf") || spells(cell, "infinity"))
    return number_of(exact = negative ? -HUGE_VAL : HUGE_VAL);
  return {.traits = trait::text};
}

/// Digits with at most one decimal mark and an exponent; nullopt for anything else.
std::optional<Number> read_decimal(std::string_view cell, DecimalMarks marks, double& exact) {
  const bool has_plus = take(cell, '+', '+');
  std::string_view rest = cell;
  if (!has_plus) take(rest, '-', '-');
  const std::string_view lead = take_digits(rest);
  const char mark = rest.starts_with(',') ? ',' : '.';
  const bool has_mark = take(rest, marks.first, marks.second);
  std::string_view decimals = take_digits(rest);
  const bool has_exponent = take(rest, 'e', 'E');
  const bool is_tiny = rest.starts_with('-');
  if (has_exponent) take(rest, '-', '+');
  const std::string_view power = take_digits(rest);
  if (!rest.empty() || lead.size() + decimals.size() == 0 || has_exponent == power.empty())
    return std::nullopt;

  Number number;
  const char* const begin = cell.data();
  const char* const end = begin + cell.size();
  const fast_float::parse_options options(fast_float::chars_format::general, mark);
  fast_float::from_chars_advanced(begin, end, exact, options);
  number.real = static_cast<float>(exact);
  if (lies_between_floats(exact) || std::abs(exact) < std::numeric_limits<float>::min()) {
    fast_float::from_chars_advanced(begin, end, number.real, options);
  }
  if (std::isinf(number.real)) return Number{.traits = trait::identifier | trait::beyond_float};

  if (has_mark) {
    const bool may_be_group = decimals.size() == 3 && !has_exponent && !lead.empty() &&
                              lead.size() <= 3 && lead[0] != '0';
    number.traits = (mark == ',' ? trait::comma : trait::point) << (may_be_group ? 1 : 0);
  }
  if ((lead.size() > 1 && lead[0] == '0') ||
      (has_plus && !has_mark && !has_exponent && lead.size() > 6)) {
    number.traits |= trait::identifier;
  }
  while (decimals.ends_with('0')) decimals.remove_suffix(1);
  if (decimals.empty() && !has_exponent) {
    if (std::from_chars(begin, end, number.integer).ec == std::errc::result_out_of_range) {
      return Number{0, number.real,
                    number.traits | trait::identifier | trait::fraction | trait::rounded};
    }
    const Traits whole = number_of(number.integer).traits;
    number.traits |= (whole & trait::rounded) | (whole & trait::fits_int64) << (has_mark ? 2 : 0);
    return number;
  }
  std::int32_t exponent = 0;
  std::from_chars(power.data(), power.data() + power.size(), exponent);
  const std::int64_t last_place = (is_tiny ? -exponent : exponent) - std::ssize(decimals);
  const bool whole_part_fits = std::abs(exact) < 0x1p63;
  if (whole_part_fits) number.integer = static_cast<std::int64_t>(exact);
  // R and NumPy write whole numbers so too.
  if (last_place >= 0 && whole_part_fits && cell.find("e+") != std::string_view::npos) {
    number.traits |= number_of(exact).traits;
    return number;
  }
  const bool vanished = number.real == 0 && (!decimals.empty() ||
                                             lead.find_first_not_of('0') != std::string_view::npos);
  const bool lost_digits = vanished || std::abs(number.real - exact) > half_unit(last_place);
  number.traits |= trait::fraction | (lost_digits ? trait::rounded : 0);
  return number;
}

/// A number such as 1,234.5, which has a value only if the decimal mark is beyond doubt.
Number read_separated(std::string_view cell, DecimalMarks marks, double& exact) {
  const char group = marks.first == '.' ? ',' : '.';
  std::string_view rest = cell;
  take(rest, '-', '+');
  const std::size_t lead = take_digits(rest).size();
  bool is_grouped = marks.first == marks.second && lead >= 1 && lead <= 3;
  while (take(rest, group, group)) is_grouped &= take_digits(rest).size() == 3;
  std::string plain(cell.substr(0, cell.size() - rest.size()));
  std::erase(plain, group);
  Number number =
      is_grouped ? read_decimal(plain.append(rest), marks, exact).value_or(Number{}) : Number{};
  const bool has_comma = cell.find(',') != std::string_view::npos;
  number.traits |=
      has_comma || is_grouped || read_decimal(cell, {}, exact) ? trait::separated : trait::text;
  return number;
}

}  // namespace

Number read_number(std::string_view cell, DecimalMarks marks, double* exact) {
  if (cell.empty()) return {};
  double unwanted = 0;
  if (exact == nullptr) exact = &unwanted;
  while (take(cell, ' ', '\t')) {
  }
  while (cell.ends_with(' ') || cell.ends_with('\t')) cell.remove_suffix(1);
  if (cell.empty()) return {.traits = trait::placeholder};
  if (const std::optional<Number> number = read_decimal(cell, marks, *exact)) return *number;
  if (cell.starts_with('#') || std::ranges::none_of(cell, is_digit)) return read_word(cell, *exact);
  if (const std::optional<PlainNumber> plain = parse_formatted_number(cell)) {
    Number number = read_number(plain->text, marks, exact);
    if (!plain->is_certain && (number.traits & trait::text) == 0) number.traits |= trait::dressed;
    return number;
  }
  if (cell.find_first_not_of("0123456789+-.,") != std::string_view::npos)
    return {.traits = trait::text};
  return read_separated(cell, marks, *exact);
}

PrintStyles print_styles_of(std::string_view cell) {
  constexpr std::size_t most_decimals = 29;
  while (cell.ends_with(' ')) cell.remove_suffix(1);
  std::size_t start = cell.size();
  while (start > 0 && is_digit(cell[start - 1])) --start;
  const std::size_t digits = cell.size() - start;
  if (digits == 0) return print_style::any;
  if (start == 0 || cell[start - 1] != ',') {
    const bool is_integer = cell.find_first_not_of(" +-") == start;
    return is_integer ? print_style::of_integer : print_style::any;
  }
  const bool ends_in_zero = cell.back() == '0';
  return print_style::no_decimals << std::min(digits, most_decimals) |
         (ends_in_zero ? 0 : print_style::shortest) |
         (ends_in_zero && digits > 1 ? 0 : print_style::shortest_with_mark);
}

Number number_of(double value) {
  const auto real = static_cast<float>(value);
  if (!std::isfinite(value)) return {0, real, std::isnan(value) ? trait::nan : trait::infinite};
  if (std::isinf(real)) return {.traits = trait::identifier | trait::beyond_float};
  const Traits rounded = real == value ? 0 : trait::rounded;
  const auto whole = static_cast<std::int64_t>(std::abs(value) < 0x1p63 ? value : 0);
  if (static_cast<double>(whole) != value) return {whole, real, trait::fraction | rounded};
  return {whole, real, real == value ? trait::whole_decimal : trait::wide_decimal | rounded};
}

Number number_of(float value) {
  const Number number = number_of(double{value});
  return {number.integer, value, number.traits};
}

Number number_of(std::uint64_t value) {
  if (value >> 63 == 0) return number_of(static_cast<std::int64_t>(value));
  return {0, static_cast<float>(value), trait::identifier | trait::fraction | trait::rounded};
}

}  // namespace tfkeep::formats
