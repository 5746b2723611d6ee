#include <gtest/gtest.h>
#include <tfkeep/statistics.h>

#include <algorithm>
#include <cmath>

#include "tests/support/property.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

std::vector<float> random_values(std::mt19937_64& random, std::size_t count) {
  constexpr float odd[] = {NAN, INFINITY, -INFINITY, 0};
  const int rarity = between(random, 5, 20'000);
  std::vector<float> values(count);
  for (float& value : values) {
    value = between(random, 0, rarity) == 0 ? odd[between(random, 0, 3)]
                                            : static_cast<float>(between(random, -300, 900)) / 7;
  }
  return values;
}

TEST(Statistics, AgreeWithAPlainLoopOnEveryInstructionSet) {
  for_seeds(40, [](auto& random) {
    const std::vector<float> values = random_values(random, between(random, 40, 10'000));
    std::vector<long double> finite;
    std::ranges::copy_if(values, std::back_inserter(finite),
                         [](float value) { return std::isfinite(value); });
    long double mean = 0;
    long double variance = 0;
    for (const long double value : finite) mean += value / finite.size();
    for (const long double value : finite)
      variance += (value - mean) * (value - mean) / finite.size();
    const auto first_nan =
        std::ranges::find_if(values, [](float value) { return std::isnan(value); }) -
        values.begin();

    on_every_simd_target([&] {
      const Statistics found = statistics_of(Tensor::view_of(values));
      EXPECT_EQ(found.finite(), finite.size());
      EXPECT_EQ(found.zero, std::ranges::count(finite, 0));
      EXPECT_EQ(found.negative,
                std::ranges::count_if(finite, [](auto value) { return value < 0; }));
      EXPECT_EQ(found.positive_infinity, std::ranges::count(values, INFINITY));
      EXPECT_EQ(found.first_nan.value_or(values.size()), first_nan);
      EXPECT_EQ(found.min, std::ranges::min(finite));
      EXPECT_EQ(found.max, std::ranges::max(finite));
      EXPECT_NEAR(found.mean, mean, 1e-11);
      EXPECT_NEAR(found.variance(), variance, 1e-9);
    });
  });
}

TEST(Change, AgreesWithAPlainLoopOnEveryInstructionSet) {
  for_seeds(200, [](auto& random) {
    const std::size_t count = between(random, 1, 3000);
    const std::vector<float> before = random_values(random, count);
    const std::vector<float> after = random_values(random, count);
    const Tolerance tolerance = between(random, 0, 1) == 0 ? Tolerance{} : Tolerance{3, 0.5};
    Change expected;
    for (std::size_t i = 0; i < count; ++i) {
      if (before[i] == after[i] || (std::isnan(before[i]) && std::isnan(after[i]))) continue;
      const double change = std::abs(double{after[i]} - before[i]);
      const double size = std::abs(before[i]);
      const bool is_beyond = change > tolerance.absolute + tolerance.relative * size;
      expected.append(std::isfinite(change) ? Change{1, is_beyond ? 1U : 0U, change, change / size}
                                            : Change{1, 1, HUGE_VAL, HUGE_VAL});
    }
    on_every_simd_target([&] {
      const Change found =
          change_between(Tensor::view_of(before), Tensor::view_of(after), tolerance);
      EXPECT_EQ(found.unequal, expected.unequal);
      EXPECT_EQ(found.beyond_tolerance, expected.beyond_tolerance);
      EXPECT_EQ(found.max_absolute, expected.max_absolute);
      EXPECT_EQ(found.max_relative, expected.max_relative);
    });
  });
}

TEST(Change, HasThePlainLoopsNormsOnEveryInstructionSet) {
  for_seeds(100, [](auto& random) {
    std::vector<float> before = random_values(random, between(random, 5, 9000));
    std::vector<float> after = before;
    const int reach = between(random, 0, 3);
    long double olds = 0, nows = 0, changes = 0, both = 0;
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (!std::isfinite(before[i])) continue;
      after[i] += static_cast<float>(between(random, -reach, reach));
      const long double old = before[i], now = after[i];
      olds += old * old;
      nows += now * now;
      changes += (now - old) * (now - old);
      both += old * now;
    }
    on_every_simd_target([&] {
      const Change found = change_between(Tensor::view_of(before), Tensor::view_of(after), {});
      EXPECT_NEAR(found.relative_l2(), std::sqrt(changes / olds), 1e-13);
      EXPECT_NEAR(found.cosine().value_or(0), both / std::sqrt(olds * nows), 1e-13);
    });
  });
}

}  // namespace
}  // namespace tfkeep::test
