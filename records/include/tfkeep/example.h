#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tfkeep {

using BytesList = std::vector<std::string>;
using FloatList = std::vector<float>;
using Int64List = std::vector<std::int64_t>;

/// One of the three lists, or none.
using Feature = std::variant<std::monostate, BytesList, FloatList, Int64List>;
/// One Feature for each step.
using FeatureList = std::vector<Feature>;
using Features = std::map<std::string, Feature, std::less<>>;
using FeatureLists = std::map<std::string, FeatureList, std::less<>>;

/// Which list a Feature holds, numbered like its alternatives.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"  // GCC takes a scoped enumerator to hide tfkeep::Bytes.
enum class FeatureKind : std::uint8_t { None, Bytes, Float, Int64 };
#pragma GCC diagnostic pop

inline FeatureKind kind_of(const Feature& feature) {
  return static_cast<FeatureKind>(feature.index());
}

/// "none", "bytes", "float" or "int64".
std::string_view kind_name(FeatureKind kind) noexcept;

/// tf.train.Example.
struct Example {
  Features features;

  /// Accepts every encoding that protobuf does, and skips unknown fields. Throws Corrupt.
  static Example parse(std::span<const std::byte> payload);
  /// Keys in byte order and numbers packed, so equal Examples give equal bytes. Throws
  /// InvalidArgument for a key that is not UTF-8, and Unsupported past protobuf's 2 GiB.
  [[nodiscard]] std::string serialize() const;

  bool operator==(const Example&) const = default;
};

/// tf.train.SequenceExample. An Example parses as one that has no feature lists.
struct SequenceExample {
  Features context;
  FeatureLists feature_lists;

  /// As Example's.
  static SequenceExample parse(std::span<const std::byte> payload);
  [[nodiscard]] std::string serialize() const;

  bool operator==(const SequenceExample&) const = default;
};

}  // namespace tfkeep
