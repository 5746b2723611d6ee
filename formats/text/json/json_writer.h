#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace tfkeep::formats {

/// Appends compact JSON to a string, which the caller may drain between calls. The JSON is always
/// valid and exact; commas are placed for you.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}

  JsonWriter& begin_object() { return open('{'); }
  JsonWriter& end_object() { return close('}'); }
  JsonWriter& begin_array() { return open('['); }
  JsonWriter& end_array() { return close(']'); }
  JsonWriter& key(std::string_view name);
  /// Ends a document, so that another can follow as in JSON Lines.
  JsonWriter& end_line();

  /// Text. A byte that is not UTF-8 becomes \udcXX, as in Python's "surrogateescape".
  JsonWriter& value(std::string_view text);
  JsonWriter& value(const char* text) { return value(std::string_view(text)); }
  JsonWriter& value(bool flag) { return raw(flag ? "true" : "false"); }
  /// The shortest digits that parse back to the same bits, always with a point or an exponent;
  /// or the string "NaN", "Infinity" or "-Infinity".
  JsonWriter& value(float number);
  JsonWriter& value(double number);
  JsonWriter& value(std::int64_t number);
  JsonWriter& value(std::uint64_t number);
  template <std::integral Integer>
  JsonWriter& value(Integer number) {
    using Wide = std::conditional_t<std::is_signed_v<Integer>, std::int64_t, std::uint64_t>;
    return value(static_cast<Wide>(number));
  }
  /// Data: a string if it is UTF-8, else {"base64": "..."}.
  JsonWriter& bytes(std::string_view data);
  JsonWriter& null() { return raw("null"); }
  /// A value that is JSON already.
  JsonWriter& raw(std::string_view json);

  template <class Value>
  JsonWriter& field(std::string_view name, const Value& content) {
    return key(name).value(content);
  }
  template <class Range>
  JsonWriter& array(const Range& values) {
    begin_array();
    for (const auto& item : values) value(item);
    return end_array();
  }

 private:
  JsonWriter& open(char bracket);
  JsonWriter& close(char bracket);

  std::string& out_;
  bool needs_comma_ = false;
};

}  // namespace tfkeep::formats
