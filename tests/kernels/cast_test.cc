#include <gmock/gmock.h>
#include <tfkeep/cast.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values, DType through = dtype_of<To>()) {
  const Tensor result = cast(cast(Tensor::view_of(values), through), dtype_of<To>());
  return {result.values<To>().begin(), result.values<To>().end()};
}

TEST(Cast, RoundsAndOverflowsAsTensorFlowDoes) {
  const struct {
    DType dtype;
    float value;
    float expected;
  } cases[] = {{DType::Float16, 65519, 65504},
               {DType::Float16, 65520, INFINITY},
               {DType::Float16, 2049, 2048},
               {DType::Float16, 2051, 2052},
               {DType::Float16, 0x1p-25F, 0},
               {DType::Float16, 0x1.8p-24F, 0x1p-23F},
               {DType::Float16, -INFINITY, -INFINITY},
               {DType::Float16, NAN, NAN},
               {DType::BFloat16, 257, 256},
               {DType::BFloat16, 259, 260},
               {DType::BFloat16, 3.4e38F, INFINITY},
               {DType::BFloat16, NAN, NAN},
               {DType::Float8E5M2, 61439, 57344},
               {DType::Float8E5M2, 61440, INFINITY},
               {DType::Float8E4M3FN, 464, 448},
               {DType::Float8E4M3FN, 465, NAN},
               {DType::Float8E4M3FN, INFINITY, NAN},
               {DType::Float8E4M3FNUZ, -1000, NAN}};
  on_every_simd_target([&] {
    for (const auto& row : cases) {
      // Enough for whole vectors and a tail.
      EXPECT_THAT(converted<float>(std::vector(131, row.value), row.dtype),
                  testing::Each(testing::NanSensitiveFloatEq(row.expected)))
          << dtype_name(row.dtype) << " " << row.value;
      const bool overflows =
          !std::isnan(row.value) && !std::isfinite(row.expected) && row.value != row.expected;
      EXPECT_EQ(first_overflow(Tensor::scalar(row.value), row.dtype).has_value(), overflows);
    }
  });
}

TEST(Cast, GivesEvery16BitPatternBackFromAMisalignedBuffer) {
  std::vector<std::uint16_t> patterns(65537);
  std::iota(patterns.begin(), patterns.end(), 0);
  std::vector<std::byte> memory(2 * patterns.size() + 1);
  std::ranges::copy(std::as_bytes(std::span(patterns)), memory.begin() + 1);
  on_every_simd_target([&] {
    for (const DType dtype : {DType::Float16, DType::BFloat16}) {
      const Tensor narrow = Tensor::view_of_bytes(dtype, {65537}, std::span(memory).subspan(1));
      EXPECT_TRUE(
          std::ranges::equal(cast(cast(narrow, DType::Float32), dtype).bytes(), narrow.bytes()));
    }
  });
}

TEST(Cast, TruncatesAndSaturatesFloatsButWrapsIntegers) {
  using Limits = std::numeric_limits<std::int64_t>;
  on_every_simd_target([] {
    EXPECT_THAT(converted<std::int8_t>(std::vector<float>{-1.9F, 1.9F, 300, -300, NAN}),
                ElementsAre(-1, 1, 127, -128, 0));
    EXPECT_THAT(converted<std::int64_t>(std::vector<double>{1e19, -1e19}),
                ElementsAre(Limits::max(), Limits::min()));
    EXPECT_THAT(converted<std::uint8_t>(std::vector<int>{300, -1}), ElementsAre(44, 255));
    EXPECT_THAT(converted<int>(std::vector<int>{-2, 7, 8}, DType::Int4), ElementsAre(-2, 7, -8));
    EXPECT_THAT(converted<int>(std::vector<float>{NAN, -0.0F, 0.5F}, DType::Bool),
                ElementsAre(1, 0, 1));
    EXPECT_THAT(converted<std::int64_t>(std::vector{Limits::max()}, DType::UInt64),
                ElementsAre(Limits::max()));
    EXPECT_THAT(
        converted<std::complex<double>>(std::vector<std::complex<float>>{{1, 2}}, DType::Int32),
        ElementsAre(1));
  });
  EXPECT_EQ(error_from([] { cast(Tensor::scalar("1"), DType::Float32); }).code(),
            ErrorCode::InvalidArgument);
}

}  // namespace
}  // namespace tfkeep::test
