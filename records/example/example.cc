#include <fmt/core.h>
#include <tfkeep/error.h>
#include <tfkeep/example.h>

#include "base/text.h"
#include "records/example/encoder.h"
#include "records/example/wire.h"

namespace tfkeep {
using namespace records;

namespace {

Feature read_feature(FeatureReader& reader, std::span<const std::string_view> parts,
                     Column& scratch) {
  scratch.clear();
  scratch.kind = reader.read_feature(parts);
  reader.append_to(scratch);
  scratch.rows.push_back(scratch.value_count());
  return scratch.feature(0);
}

SequenceExample parse_record(Bytes payload, bool with_feature_lists) {
  SequenceExample record;
  FeatureReader reader;
  Column scratch;
  reader.for_each_map(payload, with_feature_lists, [&](std::string_view map, bool holds_lists) {
    reader.for_each_item(map, [&](std::string_view entry) {
      std::string key(reader.read_entry(entry));
      if (!holds_lists) {
        record.context[std::move(key)] = read_feature(reader, reader.values(), scratch);
        return;
      }
      FeatureList& steps = record.feature_lists[std::move(key)] = {};
      for (const std::string_view part : reader.values()) {
        reader.for_each_item(part, [&](std::string_view step) {
          steps.push_back(read_feature(reader, {&step, 1}, scratch));
        });
      }
    });
  });
  return record;
}

void append_field(std::string& out, unsigned number, std::string_view body) {
  char head[16];
  out.append(head, put_field(head, number, body.size())).append(body);
}

std::string serialize_value(const Feature& feature) {
  const Column column = column_of(feature);
  const FeatureBytes bytes(column, 0, column.value_count());
  std::string out(bytes.size(), '\0');
  bytes.write(out.data());
  return out;
}

std::string serialize_value(const FeatureList& steps) {
  std::string out;
  for (const Feature& step : steps) append_field(out, 1, serialize_value(step));
  return out;
}

template <class Map>
void append_map(std::string& out, unsigned number, const Map& map) {
  std::vector<std::string> values;
  std::size_t size = 0;
  for (const auto& [key, value] : map) {
    if (!is_utf8(key)) {
      throw Error(ErrorCode::InvalidArgument, fmt::format("the name {} is not UTF-8", quote(key)));
    }
    const std::string& bytes = values.emplace_back(serialize_value(value));
    size += field_size(field_size(key.size()) + field_size(bytes.size()));
  }
  const std::size_t start = out.size();
  require_message_size(start + field_size(size));
  out.resize(start + field_size(size));
  char* at = put_field(out.data() + start, number, size);
  for (auto bytes = values.begin(); const auto& entry : map) {
    at = std::ranges::copy(*bytes, put_entry_start(at, entry.first, bytes->size())).out;
    ++bytes;
  }
}

}  // namespace

std::string_view kind_name(FeatureKind kind) noexcept {
  constexpr std::string_view names[] = {"none", "bytes", "float", "int64"};
  return names[static_cast<int>(kind)];
}

Example Example::parse(Bytes payload) { return {parse_record(payload, false).context}; }

std::string Example::serialize() const {
  std::string out;
  append_map(out, 1, features);
  return out;
}

SequenceExample SequenceExample::parse(Bytes payload) { return parse_record(payload, true); }

std::string SequenceExample::serialize() const {
  std::string out;
  if (!context.empty() || feature_lists.empty()) append_map(out, 1, context);
  if (!feature_lists.empty()) append_map(out, 2, feature_lists);
  return out;
}

}  // namespace tfkeep
