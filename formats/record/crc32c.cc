#include "formats/record/crc32c.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <array>

namespace tfkeep::formats {
namespace {

// Polynomials have x^0 in the top bit.
constexpr std::uint32_t castagnoli = 0x82f63b78;
constexpr std::uint32_t x_to_the_8th = 0x80000000 >> 8;

/// The product of two polynomials modulo Castagnoli's.
constexpr std::uint32_t multiply(std::uint32_t left, std::uint32_t right) {
  std::uint32_t product = 0;
  for (; left != 0; left <<= 1) {
    // Masks, because a branch on these bits would be mispredicted half the time.
    product ^= right & -(left >> 31);
    right = (right >> 1) ^ (castagnoli & -(right & 1));
  }
  return product;
}

/// Entry k is x^(8 * 2^k): what appending 2^k bytes multiplies a CRC by.
constexpr auto byte_shifts = [] {
  std::array<std::uint32_t, 64> shifts{x_to_the_8th};
  for (std::size_t k = 1; k < shifts.size(); ++k)
    shifts[k] = multiply(shifts[k - 1], shifts[k - 1]);
  return shifts;
}();

}  // namespace

#if defined(__x86_64__)
// False until it is initialised, which only sends an early caller through ISA-L.
const bool has_crc_instruction = (__builtin_cpu_init(), __builtin_cpu_supports("sse4.2") != 0);
#endif

std::uint32_t crc32c_of_long(Bytes bytes, std::uint32_t before) {
  constexpr std::size_t longest = std::size_t{1} << 30;  // ISA-L takes an int length.
  std::uint32_t state = ~before;
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), longest);
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    state = crc32_iscsi(data, static_cast<int>(count), state);
    bytes = bytes.subspan(count);
  }
  return ~state;
}

std::uint32_t crc32c_join(std::uint32_t first, std::uint32_t second, std::uint64_t second_size) {
  for (; second_size != 0; second_size &= second_size - 1) {
    first = multiply(first, byte_shifts[static_cast<std::size_t>(std::countr_zero(second_size))]);
  }
  return first ^ second;
}

std::string describe_mismatch(MaskedCrc stored, MaskedCrc computed) {
  return fmt::format("(stored {:#010x}, computed {:#010x})", static_cast<std::uint32_t>(stored),
                     static_cast<std::uint32_t>(computed));
}

}  // namespace tfkeep::formats
