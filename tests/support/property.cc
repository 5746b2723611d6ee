#include "tests/support/property.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace tfkeep::test {
namespace {

int sweep_stride() {
  const char* const given = std::getenv("TFKEEP_SWEEP_STRIDE");
  return given == nullptr ? 1 : std::stoi(given);
}

}  // namespace

int sample_of(int trials) { return (trials - 1) / sweep_stride() + 1; }

bool is_in_sample(std::size_t number) { return number % sweep_stride() == 0; }

void for_seeds(int trials, const std::function<void(std::mt19937_64&)>& property) {
  for (int seed = 0; seed < trials && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937_64 random(static_cast<std::uint64_t>(seed));
    try {
      property(random);
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

}  // namespace tfkeep::test
