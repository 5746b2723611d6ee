#pragma once

#include <tfkeep/summary_types.h>

#include <bit>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "events/fields.h"

namespace tfkeep::events {

/// Every Event encoded here starts with its wall time, so that it can be filled in later.
inline constexpr std::size_t wall_time_offset = 1;

/// Returns `text`, or throws InvalidArgument: TensorBoard stops reading at text that is not UTF-8.
std::string_view checked_utf8(std::string_view text, std::string_view what);

/// An Event with one scalar, laid out without a pass over nested messages: this is the hot path.
class ScalarEvent {
 public:
  /// Keeps a view of `tag`, which must be UTF-8.
  ScalarEvent(std::string_view tag, float value, std::int64_t step)
      : tag_(tag),
        value_(value),
        step_(static_cast<std::uint64_t>(step)),
        value_size_(field_size(tag.size()) + 1 + sizeof value),
        summary_size_(field_size(value_size_)) {}

  [[nodiscard]] std::size_t size() const {
    return 1 + sizeof(double) + 1 + varint_size(step_) + field_size(summary_size_);
  }

  /// Writes size() bytes.
  void encode(std::byte* target, double wall_time) const {
    using namespace field;
    auto* at = reinterpret_cast<char*>(target);
    *at = key(event::wall_time, fixed64);
    store(at + wall_time_offset, wall_time);
    at = put(at + 1 + sizeof wall_time, key(event::step, varint), step_);
    at = put(at, key(event::summary, delimited), summary_size_);
    at = put(at, key(summary::value, delimited), value_size_);
    at = put(at, key(value::tag, delimited), tag_.size());
    at = std::copy(tag_.begin(), tag_.end(), at);
    *at = key(value::simple_value, fixed32);
    store(at + 1, value_);
  }

 private:
  /// The bits over 7, rounded up, without a division.
  static std::size_t varint_size(std::uint64_t number) {
    return (std::bit_width(number | 1) * 9 + 64) / 64;
  }
  static std::size_t field_size(std::size_t size) { return 1 + varint_size(size) + size; }
  static char* put(char* at, std::uint8_t key, std::uint64_t number) {
    *at = static_cast<char>(key);
    return at + 1 + protozero::add_varint_to_buffer(at + 1, number);
  }

  std::string_view tag_;
  float value_;
  std::uint64_t step_;
  std::size_t value_size_;
  std::size_t summary_size_;
};

/// An Event whose content is the message or text `content`, in the field `number`.
std::string encode_event(std::int64_t step, double wall_time, field::Number number,
                         std::string_view content);

/// The Event that starts a file.
std::string encode_version_event(double wall_time);

/// A Summary with one tensor.
std::string encode_tensor_summary(std::string_view tag, const Tensor& tensor,
                                  const SummaryMetadata& metadata);

/// A TensorShapeProto.
std::string encode_shape(const Shape& shape);

}  // namespace tfkeep::events
