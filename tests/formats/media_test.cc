#include "formats/image/media.h"

#include <gtest/gtest.h>

#include <vector>

#include "formats/image/image.h"
#include "formats/image/png_writer.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace formats;

TEST(Media, EncodesWavAsPythonsWaveModuleDoes) {
  const std::string file = encode_wav(std::vector<std::int16_t>{1, -2}, 2, 8000);
  EXPECT_EQ(file,
            from_hex("52 49 46 46 28 00 00 00 57 41 56 45 66 6d 74 20 10 00 00 00 01 00 02 00 40 "
                     "1f 00 00 00 7d 00 00 04 00 10 00 64 61 74 61 04 00 00 00 01 00 fe ff"));
  EXPECT_EQ(media_suffix(file), ".wav");
  EXPECT_EQ(media_suffix(file.substr(0, 11)), "");
  EXPECT_EQ(error_from([] { encode_wav({}, 0, 8000); }).code(), ErrorCode::InvalidArgument);
}

TEST(Media, EncodesPngInEachColourTypeAndRefusesOtherSizes) {
  for (std::size_t channels = 1; channels <= 4; ++channels) {
    const std::string file = encode_png(std::vector<std::uint8_t>(6 * channels), 3, 2, channels);
    const ImageInfo info = check_image(bytes_of(file));
    EXPECT_EQ(std::tuple(info.width, info.height, info.channels), std::tuple(3, 2, channels));
    EXPECT_EQ(media_suffix(file), ".png");
  }
  const std::vector<std::uint8_t> five(5);
  EXPECT_EQ(error_from([&] { encode_png(five, 1, 1, 5); }).code(), ErrorCode::InvalidArgument);
  EXPECT_EQ(error_from([&] { encode_png(five, 3, 2, 1); }).code(), ErrorCode::InvalidArgument);
}

}  // namespace
}  // namespace tfkeep::test
