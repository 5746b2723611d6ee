#include "formats/record/crc32c.h"

#include <gtest/gtest.h>

#include "tests/support/property.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace formats;

std::uint32_t bit_by_bit(std::string_view bytes) {
  std::uint32_t state = ~0U;
  for (const char byte : bytes) {
    state ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (0x82f63b78U * (state & 1));
  }
  return ~state;
}

TEST(Crc32c, GivesTheStandardCheckValue) {
  EXPECT_EQ(crc32c(bytes_of("123456789")), 0xe3069283);
  EXPECT_EQ(masked_crc(bytes_of("123456789")), MaskedCrc{0xc78ab0e5});
}

TEST(Crc32c, ContinuesAndJoinsAtAnyCut) {
  for_seeds(500, [](auto& random) {
    const std::string whole =
        random_bytes(between(random, 0, 1 << between(random, 0, 12)), random());
    const std::size_t cut = between<std::size_t>(random, 0, whole.size());
    const Bytes head = bytes_of(whole).first(cut);
    const Bytes tail = bytes_of(whole).subspan(cut);
    EXPECT_EQ(crc32c(tail, crc32c(head)), bit_by_bit(whole));
    EXPECT_EQ(crc32c_join(crc32c(head), crc32c(tail), tail.size()), bit_by_bit(whole));
  });
}

}  // namespace
}  // namespace tfkeep::test
