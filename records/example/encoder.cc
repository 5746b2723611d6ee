#include "records/example/encoder.h"

#include <algorithm>
#include <numeric>

#include "records/example/wire.h"

namespace tfkeep::records {
namespace {

// What leaves room in Plan::start for the rest of a short_entry.
constexpr std::size_t longest_short_key = 64 - short_entry::before_key - short_entry::after_key;
constexpr std::size_t short_value = 32;
// Short copies are of a fixed size, and so write past what they keep.
constexpr std::size_t overrun = 128;

/// A varint of up to 8 bytes, without a branch on its size.
std::uint64_t spread_varint(std::uint64_t value, std::size_t size) {
  value = (value & 0x000000000fffffff) | (value & 0x00fffffff0000000) << 4;
  value = (value & 0x00003fff00003fff) | (value & 0x0fffc0000fffc000) << 2;
  value = (value & 0x007f007f007f007f) | (value & 0x3f803f803f803f80) << 1;
  return value | std::uint64_t{0x0080808080808080} >> (64 - 8 * size);
}

[[gnu::noinline]] char* put_entry(const Column& column, std::size_t row, char* out) {
  if (!column.rows.has(row)) return out;
  const FeatureBytes feature(column, column.rows.start(row), column.rows.length(row));
  return feature.write(put_entry_start(out, column.name, feature.size()));
}

char* put_feature_list(const Column& column, std::size_t row, char* out) {
  if (!column.rows.has(row)) return out;
  const Lists& steps = column.steps;
  const auto feature = [&](std::size_t step) {
    return FeatureBytes(column, steps.start(step), steps.length(step));
  };
  std::size_t size = 0;
  for (std::size_t step = column.rows.start(row); step < column.rows.start(row + 1); ++step) {
    size += field_size(steps.has(step) ? feature(step).size() : 0);
  }
  out = put_entry_start(out, column.name, size);
  for (std::size_t step = column.rows.start(row); step < column.rows.start(row + 1); ++step) {
    const FeatureBytes bytes = feature(step);
    out = steps.has(step) ? bytes.write(put_field(out, 1, bytes.size())) : put_field(out, 1, 0);
  }
  return out;
}

/// Writes a field whose size is known only once put_body(out) has run. The size of its length is
/// guessed from the field before, which is `last_size` bytes long.
template <class PutBody>
char* put_map(char* out, unsigned number, std::size_t& last_size, PutBody put_body) {
  char* const guessed = out + 1 + varint_size(last_size);
  last_size = static_cast<std::size_t>(put_body(guessed) - guessed);
  char* const body = out + 1 + varint_size(last_size);
  if (body != guessed) std::memmove(body, guessed, last_size);
  return put_field(out, number, last_size) + last_size;
}

}  // namespace

FeatureBytes::FeatureBytes(const Column& column, std::size_t first, std::size_t count)
    : column_(column), first_(first), count_(count) {
  if (column.kind == FeatureKind::Bytes) {
    for (std::size_t at = first; at < first + count; ++at) {
      list_size_ += field_size(column.bytes(at).size());
    }
  } else if (count != 0) {
    if (column.kind == FeatureKind::Float) values_size_ = count * sizeof(float);
    if (column.kind == FeatureKind::Int64) {
      for (const std::int64_t value : std::span(column.int64s).subspan(first, count)) {
        values_size_ += varint_size(static_cast<std::uint64_t>(value));
      }
    }
    list_size_ = field_size(values_size_);
  }
}

std::size_t FeatureBytes::size() const noexcept {
  return column_.kind == FeatureKind::None ? 0 : field_size(list_size_);
}

char* FeatureBytes::write(char* out) const {
  if (column_.kind == FeatureKind::None) return out;
  out = put_field(out, static_cast<unsigned>(column_.kind), list_size_);
  if (count_ == 0) return out;
  if (column_.kind == FeatureKind::Bytes) {
    for (std::size_t at = first_; at < first_ + count_; ++at) {
      const std::string_view value = column_.bytes(at);
      out = std::copy(value.begin(), value.end(), put_field(out, 1, value.size()));
    }
    return out;
  }
  out = put_field(out, 1, values_size_);
  if (column_.kind == FeatureKind::Float) {
    std::memcpy(out, column_.floats.data() + first_, values_size_);
    return out + values_size_;
  }
  for (const std::int64_t value : std::span(column_.int64s).subspan(first_, count_)) {
    out = put_varint(out, static_cast<std::uint64_t>(value));
  }
  return out;
}

void BatchEncoder::make_plans(std::span<Column> columns, std::size_t rows) {
  features_.clear();
  feature_lists_.clear();
  // The numbers are the most that tags, lengths and varints can add to each thing.
  size_bound_ = rows * (formats::frame_overhead + 12) + overrun;
  for (const std::size_t index : order_) {
    Column& column = columns[index];
    const std::size_t present = column.rows.present_count();
    if (present == 0) continue;
    size_bound_ += present * (column.name.size() + 30) + column.steps.size() * 18 +
                   column.int64s.size() * 10 + column.floats.size() * 4 +
                   column.byte_offsets.size() * 6 + column.byte_data.size();
    if (column.is_feature_list) {
      feature_lists_.push_back(&column);
      continue;
    }
    Plan& plan = features_.emplace_back(Plan{
        .column = &column, .offsets = column.rows.offsets.data(), .key_size = column.name.size()});
    if (plan.key_size > longest_short_key || !column.rows.holds_single_items()) continue;
    plan.single_kind = column.kind;
    const std::size_t value_size = column.kind == FeatureKind::Float ? sizeof(float) : 0;
    char* out = put_entry_start(plan.start.data(), column.name, 4 + value_size);
    put_field(put_field(out, static_cast<unsigned>(column.kind), 2 + value_size), 1, value_size);
    // A missing row is written like any other and then not kept, so it reads one value too many.
    if (column.kind == FeatureKind::Int64) {
      *column.int64s.room(1) = 0;
      plan.values = column.int64s.data();
    } else if (column.kind == FeatureKind::Float) {
      *column.floats.room(1) = 0;
      plan.values = column.floats.data();
    } else {
      *column.byte_offsets.room(1) = static_cast<std::int64_t>(column.byte_data.size());
      column.byte_data.room(short_value);
      plan.values = column.byte_offsets.data();
      plan.byte_data = column.byte_data.data();
    }
  }
}

char* BatchEncoder::put_features(std::span<const Plan> plans, std::size_t row, char* out) {
  using namespace short_entry;
  for (const Plan& plan : plans) {
    const auto at = static_cast<std::size_t>(plan.offsets[row]);
    const auto present = static_cast<std::size_t>(plan.offsets[row + 1]) - at;
    const std::size_t key_end = before_key + plan.key_size;
    char* const value = out + key_end + after_key;
    // Copies the start of the entry, and makes its four lengths `added` bytes longer.
    const auto put_start = [&](std::size_t added) {
      std::memcpy(out, plan.start.data(), 32);
      if (key_end > 32 - after_key) std::memcpy(out + 32, plan.start.data() + 32, 32);
      if (added == 0 && plan.single_kind == FeatureKind::Float) return;
      out[1] = static_cast<char>(plan.start[1] + static_cast<char>(added));
      store(out + key_end - 2,
            load<std::uint64_t>(plan.start.data() + key_end - 2) + (added * per_value_byte << 16));
    };
    std::size_t size = sizeof(float);
    if (plan.single_kind == FeatureKind::Float) {
      put_start(0);
      store(value, static_cast<const float*>(plan.values)[at]);
    } else if (plan.single_kind == FeatureKind::Int64) {
      const auto number = load<std::uint64_t>(static_cast<const std::int64_t*>(plan.values) + at);
      size = varint_size(number);
      put_start(size);
      // Negative numbers take all ten bytes.
      const std::uint64_t is_long = size > 8 ? std::uint64_t{1} << 63 : 0;
      store(value, spread_varint(number, std::min<std::size_t>(size, 8)) | is_long);
      store(value + 8, static_cast<std::uint16_t>(number >> 56 | (number >> 63) << 8));
    } else {
      const auto* const ends = static_cast<const std::int64_t*>(plan.values);
      if (plan.single_kind == FeatureKind::Bytes)
        size = static_cast<std::size_t>(ends[at + 1] - ends[at]);
      if (plan.single_kind == FeatureKind::None || key_end + after_key + size > longest) {
        out = put_entry(*plan.column, row, out);
        continue;
      }
      put_start(size);
      std::memcpy(value, plan.byte_data + ends[at], short_value);
      if (size > short_value) std::memcpy(value, plan.byte_data + ends[at], size);
    }
    out += present * (key_end + after_key + size);
  }
  return out;
}

void BatchEncoder::encode(std::span<Column> columns, std::size_t rows, FrameBuffer& out) {
  std::vector<std::size_t> all(columns.size());
  std::iota(all.begin(), all.end(), 0);
  used_ = order_ = {};
  encode(columns, all, rows, out);
}

void BatchEncoder::encode(std::span<Column> columns, std::span<const std::size_t> used,
                          std::size_t rows, FrameBuffer& out) {
  if (!std::ranges::equal(used, used_)) {
    used_.assign(used.begin(), used.end());
    order_ = used_;
    std::ranges::sort(order_, {},
                      [&](std::size_t index) -> std::string_view { return columns[index].name; });
  }
  make_plans(columns, rows);
  std::byte* frame = out.frames.room(size_bound_);
  std::size_t features_size = 0;
  std::size_t lists_size = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    char* const payload = reinterpret_cast<char*>(frame + formats::frame_header_size);
    char* end = put_map(payload, 1, features_size,
                        [&](char* at) { return put_features(features_, row, at); });
    if (std::ranges::any_of(feature_lists_,
                            [&](const Column* list) { return list->rows.has(row); })) {
      end = put_map(features_size == 0 ? payload : end, 2, lists_size, [&](char* at) {
        for (const Column* column : feature_lists_) at = put_feature_list(*column, row, at);
        return at;
      });
    }
    const auto size = static_cast<std::size_t>(end - payload);
    if (size > largest_message) require_message_size(size);
    store(frame, std::uint64_t{size});
    frame += size + formats::frame_overhead;
  }
  // Sealed afterwards: reading bytes back just after many small writes would stall.
  for (std::byte* at = out.frames.end(); at != frame;
       at += load<std::uint64_t>(at) + formats::frame_overhead) {
    formats::seal_frame(at, load<std::uint64_t>(at));
  }
  out.frames.set_end(frame);
  out.count += rows;
}

}  // namespace tfkeep::records
