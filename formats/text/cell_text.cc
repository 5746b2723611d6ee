#include "formats/text/cell_text.h"

#include <algorithm>
#include <initializer_list>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::string_view decimal_digits = "0123456789";
constexpr auto none = std::string_view::npos;

bool consists_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == none;
}

bool take_front(std::string_view& text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return text.starts_with(word) && (text.remove_prefix(word.size()), true);
  });
}

bool take_back(std::string_view& text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return text.ends_with(word) && (text.remove_suffix(word.size()), true);
  });
}

/// Digits, points and commas, with any sign and exponent.
bool is_number(std::string_view cell) {
  take_front(cell, {"-", "+"});
  const std::string_view body = cell.substr(0, cell.find_first_of("eE"));
  cell.remove_prefix(body.size());
  if (take_front(cell, {"e-", "e+", "e", "E-", "E+", "E"}) && !consists_of(cell, decimal_digits))
    return false;
  return consists_of(body, "0123456789.,") && body.find_first_of(decimal_digits) != none;
}

bool is_date(std::string_view cell) {
  if (!consists_of(cell, "0123456789-/.:+ TZAPM") || take_digits(cell).empty() || cell.empty())
    return false;
  const char separator = cell[0];
  cell.remove_prefix(1);
  const std::size_t middle = take_digits(cell).size();
  if (separator == ':') return middle == 2;
  return (middle == 1 || middle == 2) && separator != ' ' && cell.starts_with(separator);
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char each) {
    return each == ' ' || each == '\t' || each == '\r' || each == '\n';
  };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

bool spells(std::string_view text, std::string_view word) {
  return std::ranges::equal(
      text, word, {}, [](char each) { return each >= 'A' && each <= 'Z' ? each + 32 : each; });
}

bool is_placeholder(std::string_view cell) {
  constexpr std::string_view words[] = {"na",      "n/a",     "<na>",  "null",  "none",   "\\n",
                                        "?",       ".",       "-",     "#n/a",  "#n/d",   "#nv",
                                        "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"};
  if (cell.empty() || (cell[0] >= '0' && cell[0] <= '9')) return false;
  return std::ranges::any_of(words, [&](std::string_view word) { return spells(cell, word); });
}

CellShape shape_of(std::string_view cell) {
  cell = trimmed(cell);
  if (cell.empty() || is_placeholder(cell) || spells(cell, "nan") || spells(cell, "inf") ||
      spells(cell, "-inf"))
    return CellShape::Missing;
  if (is_date(cell)) return CellShape::Date;
  return is_number(cell) || parse_formatted_number(cell) ? CellShape::Number : CellShape::Word;
}

char lone_mark(std::string_view cell) {
  const std::size_t mark = cell.find_first_of(".,");
  return mark != none && mark == cell.find_last_of(".,") && is_number(trimmed(cell)) ? cell[mark]
                                                                                     : '\0';
}

bool has_doubtful_mark(std::string_view cell) {
  cell = trimmed(cell);
  take_front(cell, {"-", "+"});
  const std::string_view lead = take_digits(cell);
  return !lead.empty() && lead.size() <= 3 && lead[0] != '0' && take_front(cell, {".", ","}) &&
         cell.size() == 3 && consists_of(cell, decimal_digits);
}

std::optional<PlainNumber> parse_formatted_number(std::string_view cell) {
  const Words minus_signs = {"-", "\u2212"};
  const Words currencies = {"$", "€", "£", "¥", "₹"};
  const Words spaces = {" ", "\u00a0", "\u202f"};
  const std::string_view whole = cell = trimmed(cell);
  const bool has_brackets = cell.starts_with('(') && cell.ends_with(')');
  if (has_brackets) cell = cell.substr(1, cell.size() - 2);
  bool is_negative = has_brackets || take_front(cell, minus_signs);
  const bool starts_with_currency = take_front(cell, currencies);
  if (starts_with_currency) take_front(cell, spaces);
  is_negative = is_negative || take_front(cell, minus_signs);
  const bool is_percentage = take_back(cell, {"%"});
  const bool ends_with_unit = is_percentage || take_back(cell, currencies);
  if (ends_with_unit) take_back(cell, spaces);
  const bool ends_with_minus = !is_negative && take_back(cell, minus_signs);

  PlainNumber number{is_negative || ends_with_minus ? "-" : "",
                     !has_brackets && !starts_with_currency && !ends_with_unit && !ends_with_minus};
  const std::string_view lead = take_digits(cell);
  number.text += lead;
  for (bool has_space = cell.starts_with(' ');
       take_front(cell, spaces) || take_front(cell, {"'", "\u2019", "\u2009"});) {
    const std::string_view group = take_digits(cell);
    if (group.size() != 3 || lead.empty() || lead.size() > 3) return std::nullopt;
    number.text += group;
    number.is_certain &= !has_space;
  }
  number.text.append(cell).append(is_percentage ? "e-2" : "");
  if (number.text == whole || !is_number(number.text)) return std::nullopt;
  return number;
}

}  // namespace tfkeep::formats
