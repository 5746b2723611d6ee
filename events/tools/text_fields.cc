#include "events/tools/text_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace tfkeep::events {
namespace {

bool is_in_word(char each) { return std::isalnum(static_cast<unsigned char>(each)) || each == '_'; }

/// Takes what follows a backslash off `rest`.
char take_escape(std::string_view& rest) {
  const bool is_hex = rest.starts_with('x');
  const std::string_view digits = is_hex ? rest.substr(1, 2) : rest.substr(0, 3);
  unsigned code = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), code, is_hex ? 16 : 8);
  if (failure == std::errc()) {
    rest = {end, rest.end()};
    return static_cast<char>(code);
  }
  constexpr std::string_view letters = "abfnrtv", meanings = "\a\b\f\n\r\t\v";
  const char letter = rest.front();
  rest.remove_prefix(1);
  const std::size_t known = letters.find(letter);
  return known == std::string_view::npos ? letter : meanings[known];
}

/// Takes a quoted string off `rest`.
std::string take_string(std::string_view& rest) {
  const char quote = rest.front();
  std::string value;
  for (rest.remove_prefix(1); !rest.empty();) {
    const char each = rest.front();
    rest.remove_prefix(1);
    if (each == quote) break;
    value += each == '\\' && !rest.empty() ? take_escape(rest) : each;
  }
  return value;
}

}  // namespace

std::vector<TextField> text_fields(std::string_view text) {
  std::vector<TextField> fields;
  for (std::string_view rest = text; !rest.empty();) {
    const char* const start = rest.data();
    if (rest.front() == '#') {
      rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
    } else if ((rest.front() == '"' || rest.front() == '\'') && !fields.empty()) {
      TextField& field = fields.back();
      field.value += take_string(rest);  // Strings side by side are one.
      field.literal = {field.literal.empty() ? start : field.literal.data(), rest.data()};
    } else if (is_in_word(rest.front())) {
      rest = {std::ranges::find_if_not(rest, is_in_word), rest.end()};
      if (!std::isdigit(static_cast<unsigned char>(*start)))
        fields.push_back({{start, rest.data()}});
    } else {
      rest.remove_prefix(1);
    }
  }
  return fields;
}

std::string text_literal(std::string_view value) {
  std::string literal = "\"";
  for (const char each : value) {
    const auto code = static_cast<unsigned char>(each);
    const bool is_plain = code >= ' ' && code < 0x7f && each != '"' && each != '\\';
    literal += is_plain ? std::string(1, each) : fmt::format("\\{:03o}", code);
  }
  return literal + '"';
}

}  // namespace tfkeep::events
