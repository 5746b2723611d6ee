#pragma once

#include <algorithm>
#include <chrono>

namespace tfkeep::bench {

/// The shortest of five runs, in seconds. `before` is not timed.
template <class Work, class Before>
double best_time(Work work, Before before) {
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  for (int repeat = 0; repeat < 5; ++repeat) {
    before();
    const Clock::time_point start = Clock::now();
    work();
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

}  // namespace tfkeep::bench
