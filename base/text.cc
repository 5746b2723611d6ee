#include "base/text.h"

#include <fmt/core.h>

#include <cctype>

namespace tfkeep::inline base {
namespace {

bool is_unsafe_to_print(std::string_view character) {
  const auto between = [&](std::string_view first, std::string_view last) {
    return character >= first && character <= last;
  };
  const bool is_control = character < " " || between("\x7f", "\xc2\x9f");
  // U+2028 to U+202E, and U+2066 to U+2069, break a line or change its direction.
  // NOLINTNEXTLINE(misc-misleading-bidirectional)
  return is_control || between("\u2028", "\u202e") || between("\u2066", "\u2069");
}

void append_escaped(std::string& out, std::string_view text, std::string_view also_escaped) {
  while (!text.empty()) {
    const char first = text.front();
    if (first >= ' ' && first <= '~') {
      if (also_escaped.find(first) != std::string_view::npos) out += '\\';
      out += first;
      text.remove_prefix(1);
      continue;
    }
    const std::size_t size = utf8_character_size(text);
    const std::string_view character = text.substr(0, size == 0 ? 1 : size);
    text.remove_prefix(character.size());
    if (const auto known = std::string_view("\n\r\t").find(first); known != std::string::npos) {
      out += {'\\', "nrt"[known]};
    } else if (size == 0 || is_unsafe_to_print(character)) {
      for (const char byte : character) out += fmt::format("\\x{:02x}", std::uint8_t(byte));
    } else {
      out += character;
    }
  }
}

}  // namespace

std::size_t utf8_character_size(std::string_view text) {
  if (text.empty()) return 0;
  const auto byte = [&](std::size_t index) { return static_cast<std::uint8_t>(text[index]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < size) return 0;
  // The second byte's range excludes overlong forms, surrogates and values past U+10FFFF.
  const unsigned lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const unsigned highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (byte(1) < lowest || byte(1) > highest) return 0;
  for (std::size_t index = 2; index < size; ++index) {
    if ((byte(index) & 0xc0) != 0x80) return 0;
  }
  return size;
}

std::size_t utf8_prefix_size(std::string_view text) {
  constexpr std::uint64_t high_bits = 0x8080808080808080;
  std::size_t at = 0;
  for (;;) {
    while (at + 8 <= text.size() && (load<std::uint64_t>(text.data() + at) & high_bits) == 0) {
      at += 8;
    }
    const std::size_t size = utf8_character_size(text.substr(at));
    if (size == 0) return at;
    at += size;
  }
}

std::string printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  append_escaped(out, text, "");
  return out;
}

std::string quote(std::string_view text) {
  std::string out = "\"";
  append_escaped(out, text, "\"\\");
  return out + '"';
}

bool precedes_by_number(std::string_view left, std::string_view right) {
  const auto take_number = [](std::string_view& text) {
    std::string_view digits = take_digits(text);
    digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
    return std::pair(digits.size(), digits);
  };
  // Names in one list share long starts. Only a number that they differ in needs a second look.
  auto shared = static_cast<std::size_t>(std::ranges::mismatch(left, right).in1 - left.begin());
  while (shared > 0 && is_digit(left[shared - 1])) --shared;
  left.remove_prefix(shared);
  right.remove_prefix(shared);
  while (!left.empty() && !right.empty()) {
    if (is_digit(left[0]) && is_digit(right[0])) {
      if (const auto order = take_number(left) <=> take_number(right); std::is_neq(order))
        return std::is_lt(order);
    } else if (left[0] == right[0]) {
      left.remove_prefix(1);
      right.remove_prefix(1);
    } else {
      break;
    }
  }
  return left < right;
}

std::string in_lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::vector<std::string> name_words(std::string_view name) {
  std::vector<std::string> words(1);
  const auto end_word = [&] {
    words.back().erase(words.back().find_last_not_of("0123456789") + 1);
    if (!words.back().empty()) words.emplace_back();
  };
  bool follows_lower_case = false;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (follows_lower_case && letter >= 'A' && letter <= 'Z') end_word();
    follows_lower_case = letter >= 'a' && letter <= 'z';
    if (byte < 0x80 && std::isalnum(byte) == 0) {
      end_word();
    } else {
      words.back() += byte < 0x80 ? static_cast<char>(std::tolower(byte)) : letter;
    }
  }
  end_word();
  words.pop_back();
  return words;
}

std::string with_separators(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(std::uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  if (plural.empty()) return fmt::format("{} {}s", with_separators(count), noun);
  return fmt::format("{} {}", with_separators(count), plural);
}

std::string byte_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr const char* units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  constexpr double rounds_to_1024 = 1023.95;
  for (; amount >= rounds_to_1024; ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, units[unit]);
}

}  // namespace tfkeep::inline base
