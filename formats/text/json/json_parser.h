#pragma once

#include "formats/text/json/json_reader.h"

namespace tfkeep::formats {

/// Turns the text of one row into JsonValues, through simdjson.
class JsonChunk::Parser {
 public:
  Parser();
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  /// Appends the object in `text`, whose strings lose their escapes in place. Returns null, or why
  /// the text is no object. TextStream's padding must be readable past the text.
  const char* parse(std::span<char> text, Array<JsonValue>& values);
  /// Whether the last text failed because it is not UTF-8.
  [[nodiscard]] bool found_bad_text() const noexcept { return found_bad_text_; }

 private:
  struct Engine;
  std::unique_ptr<Engine> engine_;
  bool found_bad_text_ = false;
};

}  // namespace tfkeep::formats
