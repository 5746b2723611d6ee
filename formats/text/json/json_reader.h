#pragma once

#include <tfkeep/array.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/text/text_stream.h"

namespace tfkeep::formats {

/// A JSON value, in a flat list where an object's or array's members follow it.
struct JsonValue {
  enum class Type : std::uint8_t {
    Object,
    Array,
    String,
    Number,
    True,
    False,
    Null,
    CutString,  ///< With half of a surrogate pair, which UTF-8 cannot hold. It keeps its escapes.
  };

  std::string_view key;  ///< Empty outside an object.
  /// A string without its escapes, or any other scalar as it was written. A number may be of any
  /// size, or NaN, Infinity or -Infinity, as Python writes them.
  std::string_view text;
  std::uint32_t extent;  ///< How many values of the list this one spans, itself included.
  Type type;

  struct Iterator {
    const JsonValue* value;
    const JsonValue& operator*() const noexcept { return *value; }
    Iterator& operator++() noexcept {
      value += value->extent;
      return *this;
    }
    bool operator==(const Iterator&) const = default;
  };
  /// The members of an object or array.
  [[nodiscard]] Iterator begin() const noexcept { return {this + 1}; }
  [[nodiscard]] Iterator end() const noexcept { return {this + extent}; }
};

/// Some whole rows of a JSON file. Reuse one to keep its memory.
class JsonChunk {
 public:
  JsonChunk();
  JsonChunk(const JsonChunk&) = delete;
  JsonChunk& operator=(const JsonChunk&) = delete;
  ~JsonChunk();

  [[nodiscard]] std::size_t rows() const noexcept { return lines_.size(); }
  /// An object. TextStream's padding may be read past each text in it.
  [[nodiscard]] const JsonValue& row(std::size_t index) const noexcept {
    return values_[starts_[index]];
  }
  /// The line on which each row starts.
  [[nodiscard]] std::span<const std::uint64_t> lines() const noexcept { return lines_; }

  /// Parses one object, which lasts until the chunk is used again. Null if `text` is no object.
  const JsonValue* parse_object(std::string_view text);

  /// Neither of these is among rows().
  [[nodiscard]] std::uint64_t blank_rows() const noexcept { return blank_rows_; }
  [[nodiscard]] const std::vector<BadRow>& bad_rows() const noexcept { return bad_rows_; }
  /// How much of the file had been read; for progress.
  [[nodiscard]] std::uint64_t file_offset() const noexcept { return file_offset_; }

 private:
  friend class JsonReader;
  class Parser;
  struct Text {
    std::span<char> text;
    std::uint64_t line;
  };

  Buffer buffer_;
  std::string object_text_;
  std::vector<Text> texts_;
  std::unique_ptr<Parser> parser_;
  Array<JsonValue> values_;
  Array<std::size_t> starts_;
  Array<std::uint64_t> lines_;
  std::uint64_t blank_rows_ = 0;
  std::vector<BadRow> bad_rows_;
  std::uint64_t file_offset_ = 0;
  bool is_whole_file_ = false;  ///< And that is no array.
};

/// Reads JSON objects, plain or gzipped: one on each line, in one array, or one after another over
/// many lines. It is used like CsvReader, and is in the target tfkeep::json.
class JsonReader {
 public:
  /// `encoding` is as for TextStream.
  explicit JsonReader(std::shared_ptr<File> file, const std::string& encoding = {},
                      Pace pace = Pace::Batched);

  /// Takes the next rows' text; false at the end. One thread at a time.
  bool read(JsonChunk& chunk);
  /// Parses that text. Any thread may call it. Throws WrongKind for a table packed in one object.
  void split(JsonChunk& chunk) const;

 private:
  enum class Form { Unknown, Lines, Objects, Array };
  /// What an array's next character may be.
  enum class Expect { Bracket, FirstRow, Row, Comma, Nothing };

  std::size_t cut_lines(std::span<char> text, JsonChunk& chunk);
  std::size_t cut_objects(std::span<char> text, JsonChunk& chunk);
  bool take_punctuation(char character);

  TextStream text_;
  Form form_ = Form::Unknown;
  Expect expect_ = Expect::Bracket;
  std::uint64_t line_ = 1;
  bool has_read_ = false;
};

/// Nullopt unless `text` is padded base64 in the standard alphabet.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace tfkeep::formats
