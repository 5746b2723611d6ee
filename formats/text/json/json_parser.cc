#include "formats/text/json/json_parser.h"

#include <simdjson.h>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

namespace ondemand = simdjson::ondemand;
using Type = JsonValue::Type;

static_assert(TextStream::padding >= simdjson::SIMDJSON_PADDING);
constexpr int deepest = 100;

/// simdjson would refuse NaN and long integers, so numbers are checked here and left as text.
bool is_json_number(std::string_view text) {
  const char* at = text.data() + (text.starts_with('-') ? 1 : 0);
  if (!is_digit(*at)) return text == "NaN" || text == "Infinity" || text == "-Infinity";
  const auto skip_digits = [&] {
    const char* const first = at;
    while (is_digit(*at)) ++at;
    return at != first;
  };
  if (at[0] == '0' && is_digit(at[1])) return false;
  skip_digits();
  if (*at == '.') {
    ++at;
    if (!skip_digits()) return false;
  }
  if ((*at | 0x20) == 'e') {
    at += at[1] == '+' || at[1] == '-' ? 2 : 1;
    if (!skip_digits()) return false;
  }
  return at == text.data() + text.size();
}

bool has_surrogate(std::string_view text) {
  return text.find("\\ud") != std::string_view::npos || text.find("\\uD") != std::string_view::npos;
}

/// Walks one document. Each step returns simdjson's code for what is wrong, if anything is.
class Walker {
 public:
  Walker(Array<JsonValue>& values, bool has_escapes) : values_(values), has_escapes_(has_escapes) {}

  simdjson::error_code add_object(ondemand::object object, std::string_view key, int depth) {
    const std::size_t place = open(Type::Object, key);
    for (auto member : object) {
      ondemand::field field;
      if (const auto error = std::move(member).get(field)) return error;
      const char* const raw = field.key().raw();
      std::string_view name;
      if (!has_escapes_) {
        name = {raw, static_cast<const char*>(rawmemchr(raw, '"'))};
      } else if (const auto error = field.unescaped_key().get(name)) {
        return error;
      } else {
        name = put_back(raw, name);
      }
      if (const auto error = add(field.value(), name, depth + 1)) return error;
    }
    return close(place);
  }

 private:
  simdjson::error_code add_array(ondemand::array array, std::string_view key, int depth) {
    const std::size_t place = open(Type::Array, key);
    for (auto element : array) {
      ondemand::value value;
      if (const auto error = element.get(value)) return error;
      if (const auto error = add(value, {}, depth + 1)) return error;
    }
    return close(place);
  }

  simdjson_inline simdjson::error_code add(ondemand::value& value, std::string_view key,
                                           int depth) {
    std::string_view text = value.raw_json_token();
    if (text[0] == '{' || text[0] == '[') return add_nested(value, text[0], key, depth);
    while (static_cast<std::uint8_t>(text.back()) <= ' ' && text.size() > 1) text.remove_suffix(1);
    Type type = Type::Number;
    if (text[0] == '"') {
      type = Type::String;
      const char* const raw = text.data() + 1;
      if (std::string_view unescaped; !has_escapes_) {
        if (const auto error = value.get_raw_json_string().error()) return error;
        text = text.substr(1, text.size() - 2);
      } else if (const auto error = value.get_string().get(unescaped)) {
        if (error != simdjson::STRING_ERROR || !has_surrogate(text)) return error;
        type = Type::CutString;
      } else {
        text = put_back(raw, unescaped);
      }
    } else if (!is_json_number(text)) {
      type = text == "true" ? Type::True : text == "false" ? Type::False : Type::Null;
      if (type == Type::Null && text != "null") return simdjson::TAPE_ERROR;
    }
    values_.push_back({key, text, 1, type});
    return simdjson::SUCCESS;
  }

  simdjson::error_code add_nested(ondemand::value& value, char bracket, std::string_view key,
                                  int depth) {
    if (depth > deepest) return simdjson::DEPTH_ERROR;
    if (bracket == '{') {
      ondemand::object object;
      const auto error = value.get_object().get(object);
      return error ? error : add_object(object, key, depth);
    }
    ondemand::array array;
    const auto error = value.get_array().get(array);
    return error ? error : add_array(array, key, depth);
  }

  /// simdjson's copy lasts only until the next row, and is never longer than the original.
  static std::string_view put_back(const char* raw, std::string_view unescaped) {
    std::memcpy(const_cast<char*>(raw), unescaped.data(), unescaped.size());
    return {raw, unescaped.size()};
  }

  std::size_t open(Type type, std::string_view key) {
    values_.push_back({key, {}, 1, type});
    return values_.size() - 1;
  }
  simdjson::error_code close(std::size_t place) {
    values_[place].extent = static_cast<std::uint32_t>(values_.size() - place);
    return simdjson::SUCCESS;
  }

  Array<JsonValue>& values_;
  bool has_escapes_;
};

const char* describe(simdjson::error_code error) {
  switch (error) {
    case simdjson::SUCCESS:
      return nullptr;
    case simdjson::INCORRECT_TYPE:
      return "the row is not a JSON object";
    case simdjson::DEPTH_ERROR:
      return "the row is nested too deeply";
    case simdjson::UNCLOSED_STRING:
      return "a string is never closed";
    case simdjson::STRING_ERROR:
    case simdjson::UNESCAPED_CHARS:
      return "a string holds a bad escape or a raw control character";
    case simdjson::TRAILING_CONTENT:
      return "more follows the object on its line";
    default:
      return "the row is not valid JSON";
  }
}

}  // namespace

struct JsonChunk::Parser::Engine : ondemand::parser {};

JsonChunk::Parser::Parser() : engine_(std::make_unique<Engine>()) {}
JsonChunk::Parser::~Parser() = default;

const char* JsonChunk::Parser::parse(std::span<char> text, Array<JsonValue>& values) {
  const std::string_view view(text.data(), text.size());
  ondemand::document document;
  ondemand::object object;
  auto error =
      engine_->iterate(text.data(), text.size(), text.size() + TextStream::padding).get(document);
  found_bad_text_ = error == simdjson::UTF8_ERROR;
  if (!error) error = document.get_object().get(object);
  if (!error)
    error = Walker(values, view.find('\\') != std::string_view::npos).add_object(object, {}, 0);
  if (!error && !document.current_location().error()) error = simdjson::TRAILING_CONTENT;
  return describe(error);
}

}  // namespace tfkeep::formats
