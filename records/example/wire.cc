#include "records/example/wire.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <protozero/varint.hpp>

#include "base/text.h"

namespace tfkeep::records {
namespace {

constexpr int deepest_group = 90;

void append_packed_int64s(std::string_view packed, Array<std::int64_t>& values) {
  std::int64_t* out = values.room(packed.size());
  const char* const end = packed.data() + packed.size();
  try {
    for (const char* at = packed.data(); at != end;) {
      *out++ = static_cast<std::int64_t>(protozero::decode_varint(&at, end));
    }
  } catch (const protozero::exception&) {
    throw_malformed("an integer never ends");
  }
  values.set_end(out);
}

void append_packed_floats(std::string_view packed, Array<float>& values) {
  if (packed.size() % sizeof(float) != 0) throw_malformed("a list of floats ends inside one");
  if (packed.empty()) return;
  const std::size_t count = packed.size() / sizeof(float);
  float* const out = values.room(count);
  std::memcpy(out, packed.data(), packed.size());
  values.set_end(out + count);
}

}  // namespace

void throw_malformed(std::string_view cause) {
  throw Error(ErrorCode::Corrupt, fmt::format("not an Example: {}", cause),
              "see what it holds with `tfkeep records show`");
}

void require_message_size(std::size_t size) {
  if (size <= largest_message) return;
  throw Error(ErrorCode::Unsupported,
              fmt::format("a record of {} is past protobuf's limit of 2 GiB", byte_size(size)),
              "split it");
}

std::uint64_t WireReader::read_varint(int longest) {
  std::uint64_t value = 0;
  for (int count = 0; count < longest && at_ != end_; ++count) {
    const auto byte = static_cast<std::uint8_t>(*at_++);
    value |= std::uint64_t{byte & 0x7fU} << 7 * count;
    if (byte < 0x80) return value;
  }
  throw_malformed("an integer never ends");
}

std::string_view WireReader::take(std::uint64_t size) {
  if (size > static_cast<std::uint64_t>(end_ - at_)) throw_malformed("a field runs past its end");
  return {std::exchange(at_, at_ + size), size};
}

void WireReader::read_field(WireField& field, int depth) {
  const auto tag = static_cast<std::uint32_t>(read_varint(5));
  field = {tag >> 3, static_cast<WireType>(tag & 7)};
  if (field.number == 0) throw_malformed("a field has the number 0");
  switch (field.type) {
    case WireType::Varint:
      field.value = read_varint(10);
      return;
    case WireType::Fixed64:
      field.value = load<std::uint64_t>(take(8).data());
      return;
    case WireType::Fixed32:
      field.value = load<std::uint32_t>(take(4).data());
      return;
    case WireType::Delimited:
      field.body = take(read_varint(5));
      return;
    case WireType::Group: {
      if (depth == deepest_group) break;
      const char* const start = at_;
      WireField inner;
      do {
        field.body = {start, at_};
        read_field(inner, depth + 1);
      } while (inner.type != WireType::GroupEnd);
      if (inner.number == field.number) return;
      break;
    }
    case WireType::GroupEnd:
      if (depth > 0) return;
      break;
  }
  throw_malformed("a field has an impossible type");
}

std::string_view FeatureReader::read_entry(std::string_view entry) {
  std::string_view key;
  values_.clear();
  WireReader reader(entry);
  for (WireField field; reader.next(field);) {
    if (field.is_message(1)) {
      key = field.body;
      if (!is_utf8(key)) throw_malformed("a feature's name is not UTF-8");
    } else if (field.is_message(2)) {
      values_.push_back(field.body);
    } else {
      skipped_unknown = true;
    }
  }
  // Where an Example stands in the place of a map, as in TF-Ranking's lists, each of its own
  // entries parses as a name that has no value.
  if (values_.empty() && key.starts_with('\n')) skipped_unknown = true;
  return key;
}

FeatureKind FeatureReader::read_feature(std::span<const std::string_view> parts) {
  kind_ = FeatureKind::None;
  lists_.clear();
  for (const std::string_view part : parts) {
    WireReader reader(part);
    for (WireField field; reader.next(field);) {
      if (field.type != WireType::Delimited || field.number > 3) {
        skipped_unknown = true;
        continue;
      }
      const auto kind = static_cast<FeatureKind>(field.number);
      if (kind != kind_ && !lists_.empty()) {
        Column replaced;  // Its values are dropped, but must still be well formed.
        append_to(replaced);
        lists_.clear();
      }
      kind_ = kind;
      lists_.push_back(field.body);
    }
  }
  return kind_;
}

void FeatureReader::append_to(Column& column) {
  for (const std::string_view list : lists_) {
    WireReader reader(list);
    for (WireField field; reader.next(field);) {
      if (field.is_message(1)) {
        if (kind_ == FeatureKind::Bytes) column.push_bytes(field.body);
        if (kind_ == FeatureKind::Float) append_packed_floats(field.body, column.floats);
        if (kind_ == FeatureKind::Int64) append_packed_int64s(field.body, column.int64s);
      } else if (field.number == 1 && kind_ == FeatureKind::Int64 &&
                 field.type == WireType::Varint) {
        column.int64s.push_back(static_cast<std::int64_t>(field.value));
      } else if (field.number == 1 && kind_ == FeatureKind::Float &&
                 field.type == WireType::Fixed32) {
        column.floats.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(field.value)));
      } else {
        skipped_unknown = true;
      }
    }
  }
}

}  // namespace tfkeep::records
