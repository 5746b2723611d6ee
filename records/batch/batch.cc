#include <fmt/core.h>
#include <tfkeep/batch.h>
#include <tfkeep/error.h>

#include <bit>

#include "base/bytes.h"
#include "base/text.h"

namespace tfkeep {

std::size_t Lists::present_count() const noexcept {
  std::size_t count = 0;
  std::size_t at = 0;
  for (; at + 8 <= validity.size(); at += 8)
    count += std::popcount(load<std::uint64_t>(&validity[at]));
  for (; at < validity.size(); ++at) count += std::popcount(validity[at]);
  return count;
}

bool Lists::holds_single_items() const noexcept {
  std::size_t lengths = 0;
  for (std::size_t index = 0; index < size(); ++index) lengths |= length(index);
  return lengths <= 1 && present_count() == start(size());
}

void Lists::truncate(std::size_t count) {
  offsets.resize(count + 1);
  validity.resize((count + 7) / 8);
  if (count % 8 != 0) validity[count / 8] &= static_cast<std::uint8_t>((1 << count % 8) - 1);
}

Column::Column(std::string feature_name, FeatureKind feature_kind, bool holds_steps)
    : name(std::move(feature_name)), kind(feature_kind), is_feature_list(holds_steps) {
  byte_offsets.push_back(0);
}

Feature Column::feature(std::size_t index) const {
  const Lists& lists = value_lists();
  const std::size_t first = lists.start(index);
  const std::size_t end = lists.start(index + 1);
  if (!lists.has(index) || kind == FeatureKind::None) return {};
  if (kind == FeatureKind::Int64) return Int64List(int64s.data() + first, int64s.data() + end);
  if (kind == FeatureKind::Float) return FloatList(floats.data() + first, floats.data() + end);
  BytesList values;
  for (std::size_t value = first; value < end; ++value) values.emplace_back(bytes(value));
  return values;
}

void Column::append_values(const Column& source, std::size_t first, std::size_t count) {
  if (kind == FeatureKind::Int64) int64s.append(std::span(source.int64s).subspan(first, count));
  if (kind == FeatureKind::Float) floats.append(std::span(source.floats).subspan(first, count));
  if (kind != FeatureKind::Bytes) return;
  const std::span<const std::int64_t> ends =
      std::span(source.byte_offsets).subspan(first, count + 1);
  const std::int64_t shift = std::ssize(byte_data) - ends.front();
  byte_data.append({source.byte_data.data() + ends.front(), source.byte_data.data() + ends.back()});
  for (const std::int64_t end : ends.subspan(1)) byte_offsets.push_back(end + shift);
}

void Column::append_values(const Feature& feature) {
  if (const auto* list = std::get_if<Int64List>(&feature)) int64s.append(*list);
  if (const auto* list = std::get_if<FloatList>(&feature)) floats.append(*list);
  if (const auto* list = std::get_if<BytesList>(&feature)) {
    for (const std::string& value : *list) push_bytes(value);
  }
}

void Column::truncate_values(std::size_t count) {
  int64s.resize(std::min(count, int64s.size()));
  floats.resize(std::min(count, floats.size()));
  byte_offsets.resize(std::min(count + 1, byte_offsets.size()));
  byte_data.resize(static_cast<std::size_t>(byte_offsets.back()));
}

void Column::clear() {
  rows.truncate(0);
  steps.truncate(0);
  truncate_values(0);
}

const Column& Batch::at(std::string_view name) const {
  const Column* found = nullptr;
  for (const Column& column : columns) {
    if (column.name != name) continue;
    if (found == nullptr || found->kind == FeatureKind::None) {
      found = &column;
    } else if (column.kind != FeatureKind::None &&
               column.is_feature_list == found->is_feature_list) {
      throw Error(ErrorCode::WrongKind,
                  fmt::format("feature {} is {} in some records and {} in others", quote(name),
                              kind_name(found->kind), kind_name(column.kind)),
                  "see the kinds with `tfkeep records schema`");
    }
  }
  if (found != nullptr) return *found;
  throw Error(ErrorCode::NotFound, fmt::format("the batch has no feature {}", quote(name)));
}

}  // namespace tfkeep
