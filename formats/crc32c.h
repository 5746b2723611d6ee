#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "base/bytes.h"

namespace tfkeep {

/// CRC-32C of `bytes`, continuing from the CRC of what came before them.
std::uint32_t crc32c(Bytes bytes, std::uint32_t before = 0);

/// The CRC of two pieces joined, from the CRC of each; this lets threads share one checksum.
std::uint32_t crc32c_join(std::uint32_t first, std::uint32_t second, std::uint64_t second_size);

/// A CRC as TensorFlow stores it. Its own type, so that it cannot be mixed up with a plain one.
enum class MaskedCrc : std::uint32_t {};

constexpr MaskedCrc mask(std::uint32_t crc) { return MaskedCrc{std::rotr(crc, 15) + 0xa282ead8U}; }

inline MaskedCrc masked_crc(Bytes bytes) { return mask(crc32c(bytes)); }

/// "(stored 0x1c9e03b7, computed 0x6a41d2f0)", for an error message.
std::string describe_mismatch(MaskedCrc stored, MaskedCrc computed);

}  // namespace tfkeep
