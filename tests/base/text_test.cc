#include "base/text.h"

#include <gtest/gtest.h>

#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

TEST(Text, AcceptsOnlyWellFormedUtf8) {
  for (const char* hex : {"00", "c3 a9", "e0 a0 80", "ed 9f bf", "f0 90 80 80", "f4 8f bf bf"}) {
    EXPECT_TRUE(is_utf8(from_hex(hex))) << hex;
  }
  for (const char* hex : {"80", "c0 80", "c3", "e0 9f bf", "ed a0 80", "e2 82 41", "f4 90 80 80"}) {
    EXPECT_FALSE(is_utf8(from_hex(hex))) << hex;
  }
}

TEST(Text, EscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(printable("é\x1b[2J\n\xff"), R"(é\x1b[2J\n\xff)");
  EXPECT_EQ(printable(from_hex("c2 9b e2 80 ae")), R"(\xc2\x9b\xe2\x80\xae)");
  EXPECT_EQ(quote(R"(a"b\)"), R"("a\"b\\")");
}

TEST(Text, WritesSizesAndCounts) {
  EXPECT_EQ(byte_size(1023), "1023 B");
  EXPECT_EQ(byte_size(1536), "1.5 KiB");
  EXPECT_EQ(byte_size((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(counted(1, "row"), "1 row");
  EXPECT_EQ(counted(1234567, "row"), "1,234,567 rows");
}

}  // namespace
}  // namespace tfkeep::test
