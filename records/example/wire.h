#pragma once

// Protobuf's wire format, as far as Example and SequenceExample need it. The reader accepts and
// refuses what libprotobuf does; protozero's own refuses groups and reserved field numbers.

#include <tfkeep/batch.h>

#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace tfkeep::records {

enum class WireType : std::uint8_t { Varint, Fixed64, Delimited, Group, GroupEnd, Fixed32 };

struct WireField {
  std::uint32_t number = 0;
  WireType type = WireType::Varint;
  std::uint64_t value = 0;  ///< Of a varint or a fixed field.
  std::string_view body;    ///< Of a delimited field or a group.

  [[nodiscard]] bool is_message(std::uint32_t wanted) const noexcept {
    return number == wanted && type == WireType::Delimited;
  }
};

/// Reads the fields of one message. Throws Corrupt where it is malformed.
class WireReader {
 public:
  explicit WireReader(std::string_view message) : at_(message.data()), end_(at_ + message.size()) {}

  [[nodiscard]] const char* position() const noexcept { return at_; }

  bool next(WireField& field) {
    if (at_ == end_) return false;
    // Most fields are delimited, with a tag and a length of one byte each.
    constexpr std::uint16_t type_and_more_bits = 0x8087;
    constexpr char delimited = static_cast<char>(WireType::Delimited);  // As a tag, of field 0.
    if (end_ - at_ >= 2 && (load<std::uint16_t>(at_) & type_and_more_bits) == delimited &&
        at_[0] != delimited && at_[1] <= end_ - at_ - 2) {
      field = {static_cast<std::uint32_t>(at_[0] >> 3),
               WireType::Delimited,
               0,
               {at_ + 2, static_cast<std::size_t>(at_[1])}};
      at_ += 2 + field.body.size();
    } else {
      read_field(field, 0);
    }
    return true;
  }

 private:
  void read_field(WireField& field, int depth);
  std::uint64_t read_varint(int longest);
  std::string_view take(std::uint64_t size);

  const char* at_;
  const char* end_;
};

[[noreturn]] void throw_malformed(std::string_view cause);

/// Reads the parts of Examples, and notes whether it skipped anything.
class FeatureReader {
 public:
  /// Reads a map entry; its value is the merge of values().
  std::string_view read_entry(std::string_view entry);
  [[nodiscard]] std::span<const std::string_view> values() const noexcept { return values_; }

  /// Reads the Feature that `parts` merge into, and returns its kind; append_to() takes its values.
  FeatureKind read_feature(std::span<const std::string_view> parts);
  void append_to(Column& column);

  /// The bodies of the fields numbered 1: a map's entries, or a feature list's steps.
  template <class Visit>
  void for_each_item(std::string_view message, Visit visit) {
    WireReader reader(message);
    for (WireField field; reader.next(field);) {
      if (field.is_message(1)) {
        visit(field.body);
      } else {
        skipped_unknown = true;
      }
    }
  }

  /// Passes each map of a record to visit(body, holds_feature_lists).
  template <class Visit>
  void for_each_map(Bytes payload, bool with_feature_lists, Visit visit) {
    WireReader reader(text_of(payload));
    for (WireField field; reader.next(field);) {
      if (field.is_message(1) || (with_feature_lists && field.is_message(2))) {
        visit(field.body, field.number == 2);
      } else {
        skipped_unknown = true;
      }
    }
  }

  bool skipped_unknown = false;

 private:
  std::vector<std::string_view> values_;
  std::vector<std::string_view> lists_;
  FeatureKind kind_ = FeatureKind::None;
};

/// A column with the feature's values, and no rows.
inline Column column_of(const Feature& feature) {
  Column column({}, kind_of(feature));
  column.append_values(feature);
  return column;
}

/// Most entries of an Example's map hold one short value. Each length then takes one byte, so the
/// decoder and the encoder can treat the bytes around the key as two words:
///
///     0a E   0a K key   12 F      T L         0a V value
///     entry  its key    Feature   its list    the list's values
///
/// Each pair is a tag and a length. The tag T has the FeatureKind for its field number. The lengths
/// follow from the value's: L = V + 2, F = V + 4 and E = K + V + 8.
namespace short_entry {
inline constexpr std::size_t before_key = 4, after_key = 6;
inline constexpr std::size_t longest_body = 127;  ///< The most that a length of one byte can say.
inline constexpr std::size_t longest = 2 + longest_body;

// The bytes as little-endian words, which read from right to left.
/// 0a E 0a K, with E and K at 0.
inline constexpr std::uint32_t start = 0x00'0a'00'0a;
/// Both tags, and the bit of E that would announce a second byte.
inline constexpr std::uint32_t start_mask = 0x00'ff'80'ff;
/// 12 F T L 0a V, with no kind in T and a value of no bytes.
inline constexpr std::uint64_t middle = 0x00'0a'02'02'04'12;
/// What each byte of the value adds to that: 1 to each of F, L and V.
inline constexpr std::uint64_t per_value_byte = 0x01'00'01'00'01'00;
inline constexpr int kind_shift = 19;  ///< Of the field number in T.
inline constexpr std::uint64_t kind_mask = std::uint64_t{3} << kind_shift;
}  // namespace short_entry

/// Protobuf's limit on one message.
inline constexpr std::size_t largest_message = (std::size_t{1} << 31) - 1;
/// Throws Unsupported past it.
void require_message_size(std::size_t size);

/// The bits over 7, rounded up, without a division.
constexpr std::size_t varint_size(std::uint64_t value) {
  return (static_cast<std::size_t>(std::bit_width(value | 1)) * 9 + 64) / 64;
}

/// The size of a delimited field with a one-byte tag.
constexpr std::size_t field_size(std::size_t body) { return 1 + varint_size(body) + body; }

inline char* put_varint(char* out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

/// Writes the tag and length of a delimited field.
inline char* put_field(char* out, unsigned number, std::size_t body) {
  *out++ = static_cast<char>(number << 3 | 2);
  return put_varint(out, body);
}

/// Writes a map entry up to its value's body.
inline char* put_entry_start(char* out, std::string_view key, std::size_t value_size) {
  out = put_field(out, 1, field_size(key.size()) + field_size(value_size));
  out = std::copy(key.begin(), key.end(), put_field(out, 1, key.size()));
  return put_field(out, 2, value_size);
}

}  // namespace tfkeep::records
