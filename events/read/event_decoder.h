#pragma once

#include <tfkeep/error.h>
#include <tfkeep/log_value.h>
#include <tfkeep/summary_types.h>

#include <optional>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "base/bytes.h"
#include "events/fields.h"

namespace tfkeep::events {

inline protozero::pbf_reader reader_of(std::string_view message) {
  return {message.data(), message.size()};
}

/// The bytes of the field that `reader` is at.
inline std::string_view view_of(protozero::pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Calls visit(bytes) for each message or text in the field `number`.
template <class Visit>
void for_each_field(std::string_view message, field::Number number, Visit visit) {
  for (auto reader = reader_of(message);
       reader.next(number, protozero::pbf_wire_type::length_delimited);) {
    visit(view_of(reader));
  }
}

/// The last message or text in the field `number`; empty if there is none.
inline std::string_view field_of(std::string_view message, field::Number number) {
  std::string_view last;
  for_each_field(message, number, [&](std::string_view bytes) { last = bytes; });
  return last;
}

/// The last integer in the field `number`; 0 if there is none.
std::int64_t integer_of(std::string_view message, field::Number number);

/// Runs `decode`, turning a malformed message into Corrupt. The caller knows the place.
template <class Decode>
auto decoding(const char* what, Decode decode) {
  try {
    return decode();
  } catch (const protozero::exception&) {
    throw Error(ErrorCode::Corrupt, std::string("the bytes are not ") + what);
  }
}

/// A TensorProto. Throws Corrupt or Unsupported. With `pads`, as in a graph, the last of too few
/// values fills the rest.
Tensor decode_tensor(std::string_view message, bool pads = false);

/// The hyperparameters in a SummaryMetadata, if it starts a session.
std::optional<HParams> decode_hparams(std::string_view metadata);

/// Takes Events apart. Each call throws Corrupt, with no place, for bytes that are no Event.
class EventDecoder {
 public:
  enum class Content { Values, Start, Version, Other };

  /// Calls visit(value) for each value. One whose plugin is empty takes that of its tag's first.
  template <class Visit>
  Content decode(Bytes payload, Visit visit) {
    value_.event = text_of(payload);
    if (decode_plain_scalar()) {
      visit(value_);
      return Content::Values;
    }
    const Content content = decode_event();
    if (value_.form == LogValue::Form::Graph) visit(value_);
    while (decode_next_value()) visit(value_);
    return content;
  }

  /// Of the last Event.
  [[nodiscard]] std::int64_t step() const noexcept { return value_.step; }
  [[nodiscard]] double wall_time() const noexcept { return value_.wall_time; }

 private:
  /// The fast path, for the layout that most writers give a single number with a short tag:
  ///
  ///     09 time   10 step     2a S      0a V        0a T tag   15 number
  ///     8 bytes   if not 0    Summary   its Value   its tag    4 bytes
  ///
  /// Each part starts with its field's key. The lengths S, V and T take one byte each.
  bool decode_plain_scalar() {
    using namespace field;
    const auto* at = reinterpret_cast<const std::uint8_t*>(value_.event.data());
    const auto* const end = at + value_.event.size();
    constexpr std::ptrdiff_t time = 1 + sizeof(double), nesting = 6, number = 1 + sizeof(float);
    constexpr std::ptrdiff_t longest_summary = 2 + 127;
    if (end - at < time + nesting + number || *at != key(event::wall_time, fixed64)) return false;
    value_.wall_time = load<double>(at + 1);
    at += time;
    std::uint64_t step = 0;
    if (*at == key(event::step, varint)) {
      int shift = 0;
      do {
        step |= std::uint64_t{*++at & 0x7fU} << shift;
        shift += 7;
      } while (*at >= 0x80 && shift < 63);
      if (*at++ >= 0x80) return false;
    }
    const std::ptrdiff_t tag_size = end - at - nesting - number;
    if (tag_size < 0 || tag_size + nesting + number > longest_summary ||
        at[0] != key(event::summary, delimited) || at[1] != tag_size + 4 + number ||
        at[2] != key(summary::value, delimited) || at[3] != tag_size + 2 + number ||
        at[4] != key(value::tag, delimited) || at[5] != tag_size ||
        end[-number] != key(value::simple_value, fixed32)) {
      return false;
    }
    value_.step = static_cast<std::int64_t>(step);
    value_.value = load<float>(end - sizeof(float));
    value_.is_float32 = value_.has_number = true;
    value_.form = LogValue::Form::Number;
    value_.tag = {reinterpret_cast<const char*>(at + nesting), static_cast<std::size_t>(tag_size)};
    value_.message = {reinterpret_cast<const char*>(at + 4), at[3]};
    value_.plugin = plugin::scalars;
    value_.content = value_.metadata = {};
    return true;
  }

  Content decode_event();
  bool decode_next_value();
  void decode_value(std::string_view message);
  void decode_number();

  LogValue value_;
  protozero::pbf_reader values_;
  std::string joined_summaries_;
};

}  // namespace tfkeep::events
