#include "base/threads/parallel.h"

#include <tfkeep/runtime.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <thread>
#include <unsupported/Eigen/CXX11/ThreadPool>

#include "base/threads/look.h"
#include "base/threads/signals.h"

namespace tfkeep::inline base {
namespace {

struct Pool {
  explicit Pool(int size) : threads(size, /*allow_spinning=*/false) {}
  pid_t process = getpid();
  Eigen::ThreadPool threads;
  Pool* outgrown = nullptr;  // Keeps a leak checker from missing it.
};

// A pool is never destroyed: after a fork its threads are gone, and another call may be using it.
Eigen::ThreadPool& pool_of_at_least(std::size_t size) {
  static std::atomic<Pool*> current{nullptr};
  const int wanted = static_cast<int>(size);
  Pool* pool = current.load();
  while (pool == nullptr || pool->process != getpid() || pool->threads.NumThreads() < wanted) {
    const HeldSignals held;  // New threads inherit this, and so leave signals to the program's own.
    auto fresh = std::make_unique<Pool>(wanted);
    fresh->outgrown = pool;
    if (current.compare_exchange_strong(pool, fresh.get())) pool = fresh.release();
  }
  return pool->threads;
}

/// Sleeping and being woken takes as long as a whole op on a million elements.
template <class Condition>
void wait_awake_briefly(Condition is_met) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::microseconds(50);
  while (!is_met() && Clock::now() < end) std::this_thread::yield();
}

/// Runs work(worker) on the caller and on whichever helpers start before the caller is done.
/// Not waiting for the others is what lets calls nest. `work` must not throw.
void run_on_workers(std::size_t workers, const std::function<void(std::size_t)>& work) {
  struct Crew {
    std::mutex mutex;
    std::condition_variable idle;
    std::atomic<std::size_t> running{0};
    bool closed = false;
  };
  if (workers <= 1) return work(0);
  static std::atomic<std::size_t> calls{0};
  const auto crew = std::make_shared<Crew>();
  Eigen::ThreadPool& pool = pool_of_at_least(std::max(workers, thread_count()) - 1);
  const std::size_t call = calls + 1;
  for (std::size_t worker = 1; worker < workers; ++worker) {
    pool.Schedule([crew, &work, worker, call, look = Look::current()] {
      if (std::unique_lock lock(crew->mutex); !crew->closed) {
        ++crew->running;
        lock.unlock();
        const Look shared(look);
        work(worker);
        lock.lock();
        if (--crew->running == 0) crew->idle.notify_one();
      }
      wait_awake_briefly([call] { return calls > call; });  // Another call often follows at once.
    });
  }
  ++calls;
  work(0);
  wait_awake_briefly([&] { return crew->running == 0; });
  std::unique_lock lock(crew->mutex);
  crew->closed = true;
  crew->idle.wait(lock, [&] { return crew->running == 0; });
}

/// Keeps the exception of the lowest index that failed.
class FirstFailure {
 public:
  template <class Action>
  void attempt(std::size_t index, Action action) noexcept {
    if (index >= index_.load()) return;
    try {
      action();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (index > index_.load()) return;
      index_ = index;
      exception_ = std::current_exception();
    }
  }
  [[nodiscard]] bool any() const { return index_.load() != none; }
  void rethrow() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  static constexpr std::size_t none = std::numeric_limits<std::size_t>::max();
  std::atomic<std::size_t> index_{none};
  std::mutex mutex_;
  std::exception_ptr exception_;
};

}  // namespace

std::size_t buffered_worker_count() { return std::min<std::size_t>(thread_count(), 32); }

void parallel_for(std::size_t count, std::size_t workers,
                  const std::function<void(std::size_t, std::size_t)>& body) {
  std::atomic<std::size_t> next{0};
  FirstFailure failure;
  run_on_workers(std::min(workers, count), [&](std::size_t worker) {
    while (!failure.any()) {
      const std::size_t index = next++;
      if (index >= count) break;
      failure.attempt(index, [&] { body(index, worker); });
    }
  });
  failure.rethrow();
}

void run_pipeline(std::size_t workers, const std::function<bool(std::size_t)>& produce,
                  const std::function<void(std::size_t)>& transform,
                  const std::function<void(std::size_t)>& consume) {
  std::mutex producing;
  std::size_t produced = 0;
  bool ended = false;
  std::atomic<std::size_t> turn{0};
  FirstFailure failure;
  run_on_workers(workers, [&](std::size_t worker) {
    for (;;) {
      std::size_t item = 0;
      {
        const std::lock_guard lock(producing);
        if (ended || failure.any()) return;
        item = produced;
        ended = true;
        failure.attempt(item, [&] { ended = !produce(worker); });
        if (ended) return;
        ++produced;
      }
      failure.attempt(item, [&] { transform(worker); });
      for (std::size_t now = turn.load(); now != item; now = turn.load()) turn.wait(now);
      failure.attempt(item, [&] { consume(worker); });
      ++turn;
      turn.notify_all();
    }
  });
  failure.rethrow();
}

}  // namespace tfkeep::inline base
