#include "formats/text/json/json_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

template <class Float>
JsonWriter& write_float(JsonWriter& json, Float number) {
  if (std::isnan(number)) return json.value("NaN");
  if (std::isinf(number)) return json.value(number > 0 ? "Infinity" : "-Infinity");
  char digits[40];
  char* end = std::to_chars(digits, digits + 32, number).ptr;
  if (std::none_of(digits, end, [](char digit) { return digit == '.' || digit == 'e'; })) {
    end = std::copy_n(".0", 2, end);
  }
  return json.raw({digits, end});
}

bool is_plain(char character) {
  return character >= ' ' && character <= '~' && character != '"' && character != '\\';
}

void append_base64(std::string& out, std::string_view data) {
  constexpr std::string_view alphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (std::size_t at = 0; at < data.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, data.size() - at);
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < count; ++i) bits |= std::uint8_t(data[at + i]) << (16 - 8 * i);
    for (std::size_t i = 0; i < 4; ++i)
      out += i <= count ? alphabet[bits >> (18 - 6 * i) & 63] : '=';
  }
}

}  // namespace

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (needs_comma_) out_ += ',';
  needs_comma_ = true;
  out_ += json;
  return *this;
}

JsonWriter& JsonWriter::open(char bracket) {
  raw({&bracket, 1});
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
  out_ += bracket;
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  out_ += ':';
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::end_line() {
  out_ += '\n';
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::value(std::string_view text) {
  raw("\"");
  for (;;) {
    const auto plain = static_cast<std::size_t>(
        std::find_if_not(text.begin(), text.end(), is_plain) - text.begin());
    out_ += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
    const unsigned first = static_cast<std::uint8_t>(text[0]);
    const std::size_t size = utf8_character_size(text);
    if (const auto known = std::string_view("\"\\\n\r\t").find(text[0]);
        known != std::string::npos) {
      out_ += {'\\', "\"\\nrt"[known]};
    } else if (size <= 1) {
      out_ += fmt::format("\\u{:04x}", size == 0 ? 0xdc00 + first : first);
    } else if (first == 0xc2 && std::uint8_t(text[1]) < 0xa0) {
      // Terminals act on these controls too.
      out_ += fmt::format("\\u{:04x}", std::uint8_t(text[1]));
    } else {
      out_ += text.substr(0, size);
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  out_ += '"';
  return *this;
}

JsonWriter& JsonWriter::value(float number) { return write_float(*this, number); }

JsonWriter& JsonWriter::value(double number) { return write_float(*this, number); }

JsonWriter& JsonWriter::value(std::int64_t number) {
  const fmt::format_int digits(number);
  return raw({digits.data(), digits.size()});
}

JsonWriter& JsonWriter::value(std::uint64_t number) {
  const fmt::format_int digits(number);
  return raw({digits.data(), digits.size()});
}

JsonWriter& JsonWriter::bytes(std::string_view data) {
  if (is_utf8(data)) return value(data);
  begin_object().key("base64").raw("\"");
  append_base64(out_, data);
  out_ += '"';
  return end_object();
}

}  // namespace tfkeep::formats
