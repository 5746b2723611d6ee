#pragma once

// Time stamps for hot paths. Reading the processor's counter costs less than half of asking the
// system for the time, so hot paths keep ticks, and a TickScale turns them into times afterwards.

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace tfkeep::inline base {

template <class Clock>
std::int64_t nanoseconds_now() noexcept {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

inline double unix_seconds_now() noexcept {
  return static_cast<double>(nanoseconds_now<std::chrono::system_clock>()) / 1e9;
}

inline std::int64_t ticks_now() noexcept {
#if defined(__x86_64__)
  return static_cast<std::int64_t>(__builtin_ia32_rdtsc());
#else
  return nanoseconds_now<std::chrono::steady_clock>();
#endif
}

/// One moment on all the clocks.
struct ClockMark {
  std::int64_t ticks = ticks_now();
  std::int64_t steady_ns = nanoseconds_now<std::chrono::steady_clock>();
  std::int64_t unix_ns = nanoseconds_now<std::chrono::system_clock>();
};

/// Places ticks between two marks. Whatever the counter did, no result lies outside them.
class TickScale {
 public:
  TickScale(const ClockMark& first, const ClockMark& last)
      : first_(first.ticks),
        span_(std::max<std::int64_t>(last.ticks - first.ticks, 1)),
        tick_ns_(static_cast<double>(last.steady_ns - first.steady_ns) /
                 static_cast<double>(span_)) {}

  /// Nanoseconds since the first mark.
  [[nodiscard]] double elapsed_ns(std::int64_t ticks) const noexcept {
    return static_cast<double>(std::clamp<std::int64_t>(ticks - first_, 0, span_)) * tick_ns_;
  }

 private:
  std::int64_t first_;
  std::int64_t span_;
  double tick_ns_;
};

}  // namespace tfkeep::inline base
