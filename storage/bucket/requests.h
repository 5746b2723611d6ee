#pragma once

// When requests run and when they stop. Each has a thread of its own: they only wait, so their
// number has nothing to do with the cores.

#include <chrono>
#include <functional>
#include <future>
#include <limits>

namespace tfkeep::storage {

/// When a thread's requests end early. By default, as soon as the program is interrupted.
struct Patience {
  using Seconds = std::chrono::duration<double>;
  static constexpr Seconds endless{std::numeric_limits<double>::infinity()};
  Seconds after_interrupt{0};
  Seconds in_all = endless;
};

/// Gives this thread another patience. Each request of side_by_side() has all of it.
class Persisting {
 public:
  explicit Persisting(Patience patience);
  Persisting(const Persisting&) = delete;
  Persisting& operator=(const Persisting&) = delete;
  ~Persisting();

 private:
  Patience outer_;
};

/// While it lives, this thread's requests call `check` before each step and each new attempt, and
/// end if it throws.
class OnlyWhile {
 public:
  explicit OnlyWhile(std::function<void()> check);
  OnlyWhile(const OnlyWhile&) = delete;
  OnlyWhile& operator=(const OnlyWhile&) = delete;
  ~OnlyWhile();

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

/// Throws once this thread's patience has run out, or as its OnlyWhile does.
void throw_if_stopped();

/// Runs requests that only tidy up: also after an interrupt, and not for long. False if one fails.
bool tidy(const std::function<void()>& requests) noexcept;

/// Calls `request` for each index below `count`, many at once. As with parallel_for(), none starts
/// after a failure.
void side_by_side(std::size_t count, const std::function<void(std::size_t)>& request);

/// Runs `requests` on a thread that nobody need wait for.
std::shared_future<void> in_background(std::function<void()> requests);
/// Waits until the threads whose requests are done have also freed what libraries keep for each.
void join_ending_threads();
/// Throws what they throw, or as throw_if_stopped().
void await(const std::shared_future<void>& requests);

inline bool is_ready(const std::shared_future<void>& requests) {
  return requests.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

/// How long a wait may last before it must call throw_if_stopped().
inline constexpr std::chrono::milliseconds longest_nap{20};

}  // namespace tfkeep::storage
