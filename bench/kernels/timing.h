#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

namespace tfkeep::bench {

/// The shortest time for one call of `work`, over at least five batches and `budget` seconds.
/// bench/kernels/timing.py treats the peers alike.
template <class Work>
double best_seconds(const Work& work, double budget = 0.05) {
  using Clock = std::chrono::steady_clock;
  double best = HUGE_VAL;
  int calls = 1;
  for (int batch = 0; batch < 5 || budget > 0; ++batch) {
    const Clock::time_point start = Clock::now();
    for (int call = 0; call < calls; ++call) work();
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    best = std::min(best, seconds / calls);
    budget -= seconds;
    if (seconds < 1e-4) calls *= 2;
  }
  return best;
}

}  // namespace tfkeep::bench
