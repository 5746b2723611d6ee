#include <gmock/gmock.h>
#include <tfkeep/histogram.h>

#include <cfloat>
#include <cmath>
#include <numeric>

#include "tests/support/property.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;

std::vector<double> tensorflow1_limits() {
  std::vector<double> limits{0};
  for (double limit = 1e-12; limit < 1e20;) {
    limits.insert(limits.begin(), -limit);
    limits.push_back(limit);
    limit *= 1.1;
  }
  return limits;
}

TEST(Histogram, EqualBucketsFollowTensorFlowsFormulaOnEveryTarget) {
  for_seeds(12, [](std::mt19937_64& random) {
    const auto size = between<std::size_t>(random, 3, random() % 4 == 0 ? 300'000 : 300);
    const auto buckets = between<std::size_t>(random, 1, 100);
    std::vector<float> stored(size + 1);
    // Whole numbers land on edges, where the rounding of the division shows.
    for (float& value : stored) value = static_cast<float>(between(random, -300, 300)) / 10;
    const std::span<const float> values = std::span(stored).subspan(1);

    const double least = *std::min_element(values.begin(), values.end());
    const double greatest = *std::max_element(values.begin(), values.end());
    const double width = (greatest - least) / static_cast<double>(buckets);
    std::vector<double> expected(buckets);
    for (const double value : values) {
      ++expected[std::min(static_cast<std::size_t>((value - least) / width), buckets - 1)];
    }
    on_every_simd_target([&] {
      const Histogram histogram = Buckets::equal(buckets).count(values);
      EXPECT_EQ(histogram.counts, expected);
      EXPECT_EQ(histogram.edges.front(), least);
      EXPECT_EQ(histogram.edges.back(), greatest);
      const std::vector<double> wide(values.begin(), values.end());
      EXPECT_EQ(Buckets::equal(buckets).count(wide).counts, expected);
    });
  });
}

template <class Float>
void expect_table_to_agree_with_search() {
  const std::vector<double> limits = tensorflow1_limits();
  constexpr Float largest = std::numeric_limits<Float>::max();
  std::vector<Float> values{largest, -largest, Float(-0.0), NAN, -NAN, -INFINITY};
  for (const double limit : limits) {
    const auto near = static_cast<Float>(limit);
    values.insert(values.end(), {near, std::nextafter(near, largest), near * Float(1.04)});
    values.insert(values.end(), 2, std::nextafter(near, -largest));
  }
  const Histogram searched = Buckets::at(limits).count(values);
  const Histogram looked_up = Buckets::exponential().count(values);
  EXPECT_EQ(looked_up.counts.size(), 1550);
  EXPECT_EQ(looked_up.counts, searched.counts);
  EXPECT_EQ(looked_up.edges, searched.edges);
}

TEST(Histogram, ExponentialBucketsAreExactAtEveryLimit) {
  expect_table_to_agree_with_search<float>();
  expect_table_to_agree_with_search<double>();
}

TEST(Histogram, JoinsEmptyBucketsAndDropsThoseAtTheEnds) {
  const Histogram given = Buckets::at({-5, 0, 1, 2, 3, 9}).count(std::vector{0.0, 0.5, 3.0});
  EXPECT_THAT(given.edges, ElementsAre(0, 1, 3, 3));
  EXPECT_THAT(given.counts, ElementsAre(2, 0, 1));
  EXPECT_THAT(Buckets::exponential().count(std::vector{1.0F, 1.01F}).edges,
              ElementsAre(1, DoubleNear(1.00897, 1e-5), 1.01F));
}

TEST(Histogram, CountsTheFiniteValuesAndSaysHowManyOthersThereWere) {
  const struct {
    std::vector<double> values;
    double least, greatest, count;
  } cases[] = {{{1, 2, NAN, INFINITY}, 1, 2, 2},
               {{NAN, NAN}, 0, 0, 0},
               {{}, 0, 0, 0},
               {{7, -HUGE_VAL, 7}, 7, 7, 2},
               {{-DBL_MAX, DBL_MAX, 0}, -DBL_MAX, DBL_MAX, 3},
               {{0, DBL_TRUE_MIN}, 0, DBL_TRUE_MIN, 2}};
  on_every_simd_target([&] {
    for (const Buckets& buckets : {Buckets::equal(), Buckets::exponential(), Buckets::at({1})}) {
      for (const auto& row : cases) {
        const Histogram histogram = buckets.count(row.values);
        EXPECT_EQ(histogram.edges.front(), row.least);
        EXPECT_EQ(histogram.edges.back(), row.greatest);
        EXPECT_TRUE(std::is_sorted(histogram.edges.begin(), histogram.edges.end()));
        EXPECT_EQ(std::reduce(histogram.counts.begin(), histogram.counts.end()), row.count);
        EXPECT_EQ(histogram.left_out, static_cast<double>(row.values.size()) - row.count);
      }
    }
  });
  const Histogram constant = Buckets::equal(3).count(std::vector{7.0F, 7.0F});
  EXPECT_THAT(constant.counts, ElementsAre(0, 0, 2));
  EXPECT_THAT(constant.edges, Each(7));
}

TEST(Histogram, RefusesImpossibleBuckets) {
  EXPECT_EQ(error_from([] { Buckets::equal(0); }).code(), ErrorCode::InvalidArgument);
  EXPECT_EQ(error_from([] { Buckets::at({1, 1}); }).code(), ErrorCode::InvalidArgument);
  EXPECT_EQ(error_from([] { Buckets::at({NAN}); }).code(), ErrorCode::InvalidArgument);
}

}  // namespace
}  // namespace tfkeep::test
