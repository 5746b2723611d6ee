#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace tfkeep::inline base {

/// How many bytes the UTF-8 character that starts `text` has; 0 if none starts there.
std::size_t utf8_character_size(std::string_view text);

/// How many bytes at the start of `text` are whole UTF-8 characters.
std::size_t utf8_prefix_size(std::string_view text);

inline bool is_ascii(std::string_view text) {
  std::uint64_t bits = 0;
  if (text.size() < sizeof bits) {
    for (const char character : text) bits |= static_cast<std::uint8_t>(character);
  } else {
    const char* const last = text.data() + text.size() - sizeof bits;
    bits = load<std::uint64_t>(last);
    for (const char* at = text.data(); at < last; at += sizeof bits)
      bits |= load<std::uint64_t>(at);
  }
  return (bits & 0x8080808080808080) == 0;
}

inline bool is_utf8(std::string_view text) { return utf8_prefix_size(text) == text.size(); }

/// `text` made safe for a terminal: control characters, direction overrides and bytes that are not
/// UTF-8 become backslash escapes.
std::string printable(std::string_view text);

/// printable(), in double quotes, with quotes and backslashes escaped too.
std::string quote(std::string_view text);

/// With A to Z as a to z, whatever the locale.
std::string in_lower_case(std::string text);

/// In lower case and without the digits that end them: "Train2017_03.csv" has "train" and "csv".
/// "trainData" is two.
std::vector<std::string> name_words(std::string_view name);

/// "1,234,567".
std::string with_separators(std::uint64_t number);

/// "1 tensor", "1,024 tensors"; give `plural` where adding an s is wrong.
std::string counted(std::uint64_t count, std::string_view noun, std::string_view plural = {});

/// "512 B", "1.5 MiB".
std::string byte_size(std::uint64_t bytes);

/// As <, but "p2" comes before "p10".
bool precedes_by_number(std::string_view left, std::string_view right);

inline bool is_digit(char character) { return character >= '0' && character <= '9'; }

/// Removes the digits at the start of `text`, and returns them.
inline std::string_view take_digits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

}  // namespace tfkeep::inline base
