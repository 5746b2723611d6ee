#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "base/bytes.h"

namespace tfkeep::formats {

/// crc32c() through ISA-L, whose set-up costs more than a short input does.
std::uint32_t crc32c_of_long(Bytes bytes, std::uint32_t before);

#if defined(__x86_64__)
extern const bool has_crc_instruction;
#endif

/// CRC-32C of `bytes`, continuing from the CRC of what came before them.
[[gnu::always_inline]] inline std::uint32_t crc32c(Bytes bytes, std::uint32_t before = 0) {
#if defined(__x86_64__)
  if (bytes.size() <= 256 && has_crc_instruction) {
    // Assembly, because an intrinsic cannot be inlined into code built for any x86-64. Volatile,
    // so that it is never moved above the test.
    const std::byte* at = bytes.data();
    std::uint64_t state = ~before;
    for (std::size_t words = bytes.size() / 8; words != 0; --words, at += 8) {
      asm volatile("crc32q %1, %0" : "+r"(state) : "rm"(load<std::uint64_t>(at)));
    }
    if ((bytes.size() & 4) != 0) {
      asm volatile("crc32l %1, %k0" : "+r"(state) : "rm"(load<std::uint32_t>(at)));
      at += 4;
    }
    if ((bytes.size() & 2) != 0) {
      asm volatile("crc32w %1, %k0" : "+r"(state) : "rm"(load<std::uint16_t>(at)));
      at += 2;
    }
    if ((bytes.size() & 1) != 0) {
      asm volatile("crc32b %1, %k0" : "+r"(state) : "rm"(load<std::uint8_t>(at)));
    }
    return ~static_cast<std::uint32_t>(state);
  }
#endif
  return crc32c_of_long(bytes, before);
}

/// The CRC of two pieces joined, from the CRC of each; this lets threads share one checksum.
std::uint32_t crc32c_join(std::uint32_t first, std::uint32_t second, std::uint64_t second_size);

/// A CRC as TensorFlow stores it. Its own type, so that it cannot be mixed up with a plain one.
enum class MaskedCrc : std::uint32_t {};

constexpr MaskedCrc mask(std::uint32_t crc) { return MaskedCrc{std::rotr(crc, 15) + 0xa282ead8U}; }

[[gnu::always_inline]] inline MaskedCrc masked_crc(Bytes bytes) { return mask(crc32c(bytes)); }

/// "(stored 0x1c9e03b7, computed 0x6a41d2f0)", for an error message.
std::string describe_mismatch(MaskedCrc stored, MaskedCrc computed);

}  // namespace tfkeep::formats
