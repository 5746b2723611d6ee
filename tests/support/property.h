#pragma once

#include <functional>
#include <random>

namespace tfkeep::test {

/// Checks `property` on `trials` seeded generators, the same ones in every run. A failure names
/// the seed, and ends the trials.
void for_seeds(int trials, const std::function<void(std::mt19937_64&)>& property);

// CI, and scripts/sanitize with its far slower programs, set TFKEEP_SWEEP_STRIDE to run only a
// sample of the long sweeps. Without it, these two leave nothing out.

/// How many of `trials` to make.
int sample_of(int trials);
/// Whether to try the case of this number.
bool is_in_sample(std::size_t number);

/// A uniform integer from `lowest` to `highest`, both included.
template <class Integer>
Integer between(std::mt19937_64& random, Integer lowest, Integer highest) {
  return std::uniform_int_distribution<Integer>(lowest, highest)(random);
}

}  // namespace tfkeep::test
