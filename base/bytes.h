#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>

namespace tfkeep::inline base {

static_assert(std::endian::native == std::endian::little, "tfkeep needs a little-endian machine");

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Reads a little-endian value at any alignment.
template <class T>
T load(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

/// Writes a little-endian value at any alignment.
template <class T>
void store(void* target, T value) {
  std::memcpy(target, &value, sizeof value);
}

}  // namespace tfkeep::inline base
