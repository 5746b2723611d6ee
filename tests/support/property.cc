#include "tests/support/property.h"

#include <gtest/gtest.h>

namespace tfkeep::test {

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
