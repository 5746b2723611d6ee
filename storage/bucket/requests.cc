#include "storage/bucket/requests.h"

#include <tfkeep/error.h>
#include <tfkeep/runtime.h>

#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "base/threads/interrupt.h"
#include "base/threads/look.h"
#include "base/threads/per_process.h"
#include "base/threads/signals.h"

namespace tfkeep::storage {
namespace {

struct Stopwatch {
  using Clock = std::chrono::steady_clock;
  Patience patience;
  Clock::time_point start;
  std::optional<Clock::time_point> interrupt;

  void restart(Patience chosen) { *this = {chosen, Clock::now()}; }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is constinit
constinit thread_local Stopwatch stopwatch;
constinit thread_local const std::function<void()>* current_check = nullptr;

/// Each thread whose work is done joins the one before it, so that one join waits for them all.
class EndingThreads {
 public:
  [[nodiscard]] std::thread exchange_last(std::thread next) {
    const std::lock_guard lock(mutex_);
    return std::exchange(last_, std::move(next));
  }

 private:
  std::mutex mutex_;
  std::thread last_;
};

void run_and_end(std::function<void()> requests, std::promise<void> done,
                 std::future<std::thread> own_thread) {
  std::exception_ptr failure;
  try {
    requests();
  } catch (...) {
    failure = std::current_exception();
  }
  std::thread earlier = per_process<EndingThreads>().exchange_last(own_thread.get());
  requests = nullptr;  // What it holds goes before anyone goes on.
  if (failure) {
    done.set_exception(std::move(failure));
  } else {
    done.set_value();
  }
  if (earlier.joinable()) earlier.join();
}

}  // namespace

Persisting::Persisting(Patience patience) : outer_(stopwatch.patience) {
  stopwatch.restart(patience);
}

Persisting::~Persisting() { stopwatch.restart(outer_); }

OnlyWhile::OnlyWhile(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(current_check, &check_)) {}

OnlyWhile::~OnlyWhile() { current_check = outer_; }

void throw_if_stopped() {
  if (const auto* check = current_check) {
    const OnlyWhile for_its_own_requests([] {});
    (*check)();
  }
  const auto now = Stopwatch::Clock::now();
  if (now - stopwatch.start > stopwatch.patience.in_all)
    throw Error(ErrorCode::Io, "the server did not answer in time", "try again later");
  try {
    throw_if_interrupted();
  } catch (const Error&) {
    if (!stopwatch.interrupt) stopwatch.interrupt = now;
    if (now - *stopwatch.interrupt >= stopwatch.patience.after_interrupt) throw;
  }
}

bool tidy(const std::function<void()>& requests) noexcept {
  try {
    const Persisting briefly({Patience::endless, Patience::Seconds(10)});
    requests();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void side_by_side(std::size_t count, const std::function<void(std::size_t)>& request) {
  constexpr std::size_t most_at_once = 32;
  std::atomic<std::size_t> next{0};
  const auto work = [&, flag = interrupt_flag(), patience = stopwatch.patience,
                     look = Look::current()] {
    std::optional<InterruptScope> scope;
    if (flag != nullptr) scope.emplace(*flag);
    const Look shared(look);
    try {
      for (std::size_t index = next++; index < count; index = next++) {
        const Persisting anew(patience);
        request(index);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;  // Each waits for its thread when it is destroyed.
  while (others.size() + 1 < std::min(count, most_at_once)) others.push_back(start_thread(work));
  work();
  for (std::future<void>& other : others) other.get();
  stopwatch.restart(stopwatch.patience);
}

std::shared_future<void> in_background(std::function<void()> requests) {
  std::promise<void> done;
  std::shared_future<void> result = done.get_future();
  std::promise<std::thread> thread;
  const HeldSignals not_for_the_thread;
  thread.set_value(
      std::thread(run_and_end, std::move(requests), std::move(done), thread.get_future()));
  return result;
}

void join_ending_threads() {
  if (std::thread last = per_process<EndingThreads>().exchange_last({}); last.joinable())
    last.join();
}

void await(const std::shared_future<void>& requests) {
  while (requests.wait_for(longest_nap) != std::future_status::ready) throw_if_stopped();
  requests.get();
}

}  // namespace tfkeep::storage
