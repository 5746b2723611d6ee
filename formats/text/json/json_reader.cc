#include "formats/text/json/json_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/text/cell_text.h"
#include "formats/text/json/json_parser.h"

namespace tfkeep::formats {
namespace {

constexpr std::size_t json_chunk_size = std::size_t{256} << 10;
constexpr std::string_view spaces = " \t\r\n";

/// The size of the object or array that starts `text`; nullopt if it does not end there.
std::optional<std::size_t> bracketed_size(std::string_view text) {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const int folded = text[at] | 0x20;  // Makes square brackets curly.
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (folded == '{') {
      ++depth;
    } else if (folded == '}' && --depth == 0) {
      return at + 1;
    }
  }
  return std::nullopt;
}

/// The size of what may stand before a row: the byte-order mark of a file that was joined on, or
/// the record separator of RFC 7464.
std::size_t lead_of(std::string_view text) {
  return text.starts_with(byte_order_mark) ? byte_order_mark.size()
         : text.starts_with('\x1e')        ? 1
                                           : 0;
}

/// Whether the first object spreads over several lines, or shares its line. A broken first line is
/// told from that by the next one opening another object.
bool ignores_lines(std::string_view text) {
  const std::size_t line_end = text.find_first_of("\r\n");
  const std::string_view line = text.substr(0, line_end);
  if (const auto size = bracketed_size(line)) return trimmed(line.substr(*size)).starts_with('{');
  if (line_end == std::string_view::npos) return false;
  return text.substr(line_end + (text.substr(line_end).starts_with("\r\n") ? 2 : 1), 1) != "{";
}

std::size_t size_of(const JsonValue& container) {
  std::size_t size = 0;
  for (auto member = container.begin(); member != container.end(); ++member) ++size;
  return size;
}

/// Whether an object's members are a table's columns or rows, in the forms that pandas writes.
bool is_made_of_columns(const JsonValue& object) {
  if (object.extent == 1) return false;
  const JsonValue& first = *object.begin();
  const std::size_t size = size_of(first);
  bool are_numbered = true;
  bool are_alike =
      first.type == JsonValue::Type::Object ? size > 0 : size > 1 && size_of(object) > 1;
  std::size_t split_parts = 0;
  for (const JsonValue& member : object) {
    are_numbered &= shape_of(member.key) == CellShape::Number;
    are_alike &= member.type == first.type && size_of(member) == size;
    split_parts +=
        member.type == JsonValue::Type::Array && (member.key == "columns" || member.key == "data");
  }
  return are_numbered || are_alike || split_parts == 2;
}

/// The path to the first list of objects, as jq writes it.
std::optional<std::string> path_to_rows(const JsonValue& object) {
  for (const JsonValue& member : object) {
    std::optional<std::string> rest;
    if (member.type == JsonValue::Type::Object) rest = path_to_rows(member);
    if (member.type == JsonValue::Type::Array && member.extent > 1 &&
        (*member.begin()).type == JsonValue::Type::Object)
      rest = "[]";
    if (rest) return fmt::format(".{}{}", printable(member.key), *rest);
  }
  return std::nullopt;
}

/// Throws if a file's only object could be a whole table, which would else become one row.
void refuse_packed_table(const JsonValue& object, const Path& path) {
  const std::string name = path.filename();
  if (name.find(".jsonl") != std::string::npos || name.find(".ndjson") != std::string::npos) return;
  const auto refuse = [&](const std::string& cause, const std::string& remedy) {
    throw Error(ErrorCode::WrongKind, Location{path}, "the file is one object, " + cause,
                remedy + "; or if it is one row, put it in [ ] or name the file .jsonl");
  };
  if (const std::optional<std::string> rows = path_to_rows(object))
    refuse("with a list that may hold the rows",
           fmt::format("take them out, as with `jq -c '{}'`", *rows));
  if (is_made_of_columns(object))
    refuse("which seems to be a whole table from pandas", "save it with to_json(orient='records')");
}

}  // namespace

JsonChunk::JsonChunk() : parser_(std::make_unique<Parser>()) {}
JsonChunk::~JsonChunk() = default;

const JsonValue* JsonChunk::parse_object(std::string_view text) {
  object_text_.assign(text).append(TextStream::padding, '\0');
  values_.clear();
  const char* const fault = parser_->parse({object_text_.data(), text.size()}, values_);
  return fault == nullptr ? values_.data() : nullptr;
}

JsonReader::JsonReader(std::shared_ptr<File> file, const std::string& encoding, Pace pace)
    : text_(std::move(file), encoding, pace) {}

bool JsonReader::read(JsonChunk& chunk) {
  chunk.texts_.clear();
  while (chunk.texts_.empty()) {
    const std::span<char> piece = text_.next(chunk.buffer_, json_chunk_size);
    const std::string_view text(piece.data(), piece.size());
    if (text.empty() && text_.ended()) {
      if (form_ != Form::Array || expect_ == Expect::Nothing) return false;
      throw Error(ErrorCode::Truncated, Location{text_.path()},
                  fmt::format("line {}: the file ends inside its array", line_),
                  "copy the file again");
    }
    if (const std::size_t first = text.find_first_not_of(spaces);
        form_ == Form::Unknown && first != std::string_view::npos) {
      if (text.substr(0, 4).find('\0') != std::string_view::npos) throw not_utf8(text_.path());
      form_ = text[first] == '['                  ? Form::Array
              : ignores_lines(text.substr(first)) ? Form::Objects
                                                  : Form::Lines;
    }
    const std::size_t used =
        form_ == Form::Lines ? cut_lines(piece, chunk) : cut_objects(piece, chunk);
    text_.give_back(text.substr(used), line_);
  }
  chunk.file_offset_ = text_.file_offset();
  chunk.is_whole_file_ = !std::exchange(has_read_, true) && text_.ended() && form_ != Form::Array;
  return true;
}

std::size_t JsonReader::cut_lines(std::span<char> text, JsonChunk& chunk) {
  const std::string_view view(text.data(), text.size());
  // A bare CR ends lines only in a file without LF; a CR that ends the piece may be half of CRLF.
  const bool has_feeds =
      view.find('\n') != std::string_view::npos || view.find('\r') + 1 == view.size();
  std::size_t at = 0;
  while (at < view.size()) {
    const std::size_t end = std::min(view.find(has_feeds ? '\n' : '\r', at), view.size());
    if (end == view.size() && !text_.ended()) return at;
    at += lead_of(view.substr(at));
    chunk.texts_.push_back({text.subspan(at, end - at), line_++});
    at = end + 1;
  }
  return view.size();
}

bool JsonReader::take_punctuation(char character) {
  if (form_ != Form::Array) return false;
  if (character == '[' && (expect_ == Expect::Bracket || expect_ == Expect::Nothing)) {
    expect_ = Expect::FirstRow;
  } else if (character == ',' && expect_ == Expect::Comma) {
    expect_ = Expect::Row;
  } else if (character == ']' && (expect_ == Expect::Comma || expect_ == Expect::FirstRow)) {
    expect_ = Expect::Nothing;
  } else {
    return false;
  }
  return true;
}

std::size_t JsonReader::cut_objects(std::span<char> text, JsonChunk& chunk) {
  const std::string_view view(text.data(), text.size());
  for (std::size_t at = 0; at < view.size();) {
    if (spaces.find(view[at]) != std::string_view::npos || take_punctuation(view[at])) {
      line_ += view[at++] == '\n' ? 1 : 0;
      continue;
    }
    if (const std::size_t lead = lead_of(view.substr(at)); lead != 0) {
      at += lead;
      continue;
    }
    const bool wants_row =
        form_ != Form::Array || expect_ == Expect::FirstRow || expect_ == Expect::Row;
    if (view[at] != '{' || !wants_row) {
      require_utf8(view.substr(at, std::max<std::size_t>(utf8_character_size(view.substr(at)), 1)),
                   text_.path(), line_);
      throw BadRow{line_, fmt::format("{} is not expected here", quote(view.substr(at, 1))),
                   "give one object for each row, on its own line or in one array"}
          .error_in(text_.path());
    }
    const std::optional<std::size_t> size = bracketed_size(view.substr(at));
    if (!size && !text_.ended()) return at;
    if (!size) {
      throw BadRow{line_, "an object is never closed", "check that the file is whole"}.error_in(
          text_.path());
    }
    chunk.texts_.push_back({text.subspan(at, *size), line_});
    for (const char character : view.substr(at, *size)) line_ += character == '\n' ? 1 : 0;
    expect_ = Expect::Comma;
    at += *size;
  }
  return view.size();
}

void JsonReader::split(JsonChunk& chunk) const {
  chunk.values_.clear();
  chunk.starts_.clear();
  chunk.lines_.clear();
  chunk.bad_rows_.clear();
  chunk.blank_rows_ = 0;
  for (const auto& [text, line] : chunk.texts_) {
    const std::string_view view(text.data(), text.size());
    const std::size_t start = chunk.values_.size();
    if (view.find_first_not_of(spaces) == std::string_view::npos) {
      ++chunk.blank_rows_;
    } else if (const char* fault = chunk.parser_->parse(text, chunk.values_)) {
      if (chunk.parser_->found_bad_text()) require_utf8(view, text_.path(), line);
      chunk.values_.resize(start);
      chunk.bad_rows_.push_back({line, fault, "mend the row"});
    } else {
      chunk.starts_.push_back(start);
      chunk.lines_.push_back(line);
    }
  }
  if (chunk.is_whole_file_ && chunk.rows() == 1) refuse_packed_table(chunk.row(0), text_.path());
}

std::optional<std::string> decode_base64(std::string_view text) {
  static constexpr auto digits = [] {
    constexpr std::string_view alphabet =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::array<std::uint32_t, 256> table{};
    table.fill(~0U);
    for (std::uint32_t value = 0; value < 64; ++value) table[std::uint8_t(alphabet[value])] = value;
    return table;
  }();
  if (text.size() % 4 != 0) return std::nullopt;
  const std::size_t unpadded = text.size() - (text.ends_with("==")  ? 2
                                              : text.ends_with('=') ? 1
                                                                    : 0);
  std::string data(text.size() / 4 * 3, '\0');
  for (std::size_t at = 0, out = 0; at < text.size(); at += 4) {
    std::uint32_t bits = 0;
    for (std::size_t i = at; i < at + 4; ++i) {
      bits = bits << 6 | (i < unpadded ? digits[std::uint8_t(text[i])] : 0);
    }
    if (bits >> 24 != 0) return std::nullopt;
    for (const int shift : {16, 8, 0}) data[out++] = static_cast<char>(bits >> shift);
  }
  data.resize(unpadded * 3 / 4);
  return data;
}

}  // namespace tfkeep::formats
