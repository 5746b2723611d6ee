#include "records/convert/sources/pandas_index.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/bytes.h"
#include "formats/text/json/json_reader.h"

namespace tfkeep::records {
namespace {

/// The value of `key` in a schema's metadata: a count, and then keys and values after their sizes.
std::string_view schema_metadata(const ArrowSchema& schema, std::string_view key) {
  const char* at = schema.metadata;
  const auto take_size = [&] { return load<std::uint32_t>(std::exchange(at, at + 4)); };
  const auto take_text = [&] {
    const std::size_t size = take_size();
    return std::string_view(std::exchange(at, at + size), size);
  };
  for (std::uint32_t count = at != nullptr ? take_size() : 0; count > 0; --count) {
    const bool is_wanted = take_text() == key;
    if (const std::string_view value = take_text(); is_wanted) return value;
  }
  return {};
}

}  // namespace

bool has_column(const ArrowSchema& schema, std::string_view name) {
  return std::any_of(schema.children, schema.children + schema.n_children,
                     [&](const ArrowSchema* column) { return column->name == name; });
}

std::optional<RangeColumn> named_range_index(const ArrowSchema& schema) {
  using Type = formats::JsonValue::Type;
  const std::string_view text = schema_metadata(schema, "pandas");
  formats::JsonChunk json;
  const formats::JsonValue* const pandas = text.empty() ? nullptr : json.parse_object(text);
  if (pandas == nullptr) return std::nullopt;
  RangeColumn range;
  std::int64_t stop = 0;
  for (const formats::JsonValue& member : *pandas) {
    if (member.key != "index_columns" || member.begin() == member.end()) continue;
    for (const auto& [key, value, extent, type] : *member.begin()) {
      if (key == "name" && (type == Type::String || type == Type::Number)) range.name = value;
      if (key == "start") std::from_chars(value.begin(), value.end(), range.start);
      if (key == "step") std::from_chars(value.begin(), value.end(), range.step);
      if (key == "stop") std::from_chars(value.begin(), value.end(), stop);
    }
  }
  const auto real = [](auto number) { return static_cast<long double>(number); };
  if (range.name.empty() || range.step == 0) return std::nullopt;
  range.rows = static_cast<std::uint64_t>(
      std::max(std::ceil((real(stop) - real(range.start)) / real(range.step)), 0.0L));
  if (has_column(schema, range.name)) range.name = "__index_level_0__";  // As pyarrow names it.
  return range;
}

}  // namespace tfkeep::records
