#include "records/example/schema_collector.h"

#include <map>

#include "base/text.h"

namespace tfkeep::records {
namespace {

void widen(CountRange& range, CountRange other) {
  range = {std::min(range.min, other.min), std::max(range.max, other.max)};
}

CountRange lengths_of(const Lists& lists, bool counts_missing) {
  if (!counts_missing && lists.holds_single_items()) return {1, 1};
  CountRange range;
  for (std::size_t index = 0; index < lists.size(); ++index) {
    const std::uint64_t length = lists.length(index);
    // All ones cannot lower the minimum, and that spares a branch.
    const auto is_passed_over = static_cast<std::uint64_t>(!(counts_missing | lists.has(index)));
    widen(range, {length | (0 - is_passed_over), length});
  }
  return range;
}

bool holds_text(const Column& column) {
  const std::string_view data(column.byte_data.data(), column.byte_data.size());
  if (is_ascii(data)) return true;
  // Values that are UTF-8 when joined may still each be half of a character.
  return is_utf8(data) && std::ranges::none_of(column.byte_offsets, [&](std::int64_t offset) {
           const auto at = static_cast<std::size_t>(offset);
           return at < data.size() && (data[at] & 0xc0) == 0x80;  // A continuation byte.
         });
}

}  // namespace

SchemaCollector::SchemaCollector() : workers_(RecordReader::max_workers()) {}

void SchemaCollector::add(const RecordBlock& block, std::size_t worker, const Path& path,
                          const Visitor& also) {
  Worker& own = workers_[worker];
  own.records += block.count;
  own.decoder.decode(block, path, [&](const Batch& batch) {
    own.of_column.resize(batch.columns.size());
    for (std::size_t index = 0; index < batch.columns.size(); ++index) {
      const Column& column = batch.columns[index];
      FeatureSchema*& feature = own.of_column[index];
      const auto key = std::tie(column.name, column.is_feature_list, column.kind);
      const std::size_t present = column.rows.present_count();
      if (present == 0) continue;
      if (feature == nullptr ||
          std::tie(feature->name, feature->is_feature_list, feature->kind) != key) {
        feature =
            &own.found
                 .try_emplace(key, FeatureSchema{column.name, column.kind, column.is_feature_list})
                 .first->second;
      }
      feature->records += present;
      feature->values += column.value_count();
      widen(feature->length, lengths_of(column.value_lists(), column.is_feature_list));
      if (column.is_feature_list) widen(feature->steps, lengths_of(column.rows, false));
      feature->is_text = feature->is_text && holds_text(column);
      if (also) also(*feature, column);
    }
  });
}

DatasetSchema SchemaCollector::schema() const {
  DatasetSchema schema;
  std::map<FeatureKey, FeatureSchema> all;
  for (const Worker& worker : workers_) {
    schema.records += worker.records;
    for (const auto& [key, part] : worker.found) {
      const auto [place, is_new] = all.try_emplace(key, part);
      if (is_new) continue;
      FeatureSchema& feature = place->second;
      feature.records += part.records;
      feature.values += part.values;
      widen(feature.length, part.length);
      widen(feature.steps, part.steps);
      feature.is_text &= part.is_text;
    }
  }
  for (auto& [key, feature] : all) schema.features.push_back(std::move(feature));
  return schema;
}

}  // namespace tfkeep::records
