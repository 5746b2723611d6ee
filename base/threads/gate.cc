#include "base/threads/gate.h"

#include <pthread.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "base/clock.h"

namespace tfkeep::inline base {

constinit thread_local ThreadNumber own_thread_number = 0;
std::atomic<unsigned> Birthplace::forks_so_far{0};

namespace {

using namespace std::chrono_literals;

std::atomic<ThreadNumber> last_thread_number{0};
// In a forked child, the threads numbered up to here are gone, except the one that forked.
ThreadNumber last_before_fork = 0;
ThreadNumber forking_thread = 0;
thread_local std::int64_t fork_began_at = 0;
std::int64_t forked_at = 0;

// Early, so that it holds for objects with static lifetime too.
[[gnu::constructor(101)]] void watch_for_forks() {
  const auto before = [] { fork_began_at = nanoseconds_now<std::chrono::steady_clock>(); };
  pthread_atfork(before, nullptr, [] {
    forked_at = fork_began_at;
    last_before_fork = last_thread_number;
    forking_thread = own_thread_number;
    ++Birthplace::forks_so_far;
  });
}

bool is_gone(ThreadNumber thread) {
  return thread != 0 && thread <= last_before_fork && thread != forking_thread;
}

void spin_for(std::chrono::nanoseconds time) {
  const auto until = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < until) {
  }
}

}  // namespace

ThreadNumber take_thread_number() noexcept { return own_thread_number = ++last_thread_number; }

Birthplace::Birthplace() noexcept : forks_(forks_so_far.load(std::memory_order_relaxed)) {}

std::int64_t Birthplace::fork_time() noexcept { return forked_at; }

void leave_to_parent(std::shared_ptr<const void> inherited) {
  struct Kept {
    std::shared_ptr<const void> object;
    const Kept* older = nullptr;
  };
  static std::atomic<const Kept*> newest{nullptr};  // So that a leak checker can reach them.
  auto* const kept = new Kept{std::move(inherited)};
  kept->older = newest.exchange(kept);
}

// Waiters poll, so that leaving is one store and a handler can interrupt a waiter anywhere.
Gate::Entry Gate::wait_to_enter() noexcept {
  constexpr auto nap = 100us;
  constexpr int tries_awake = 8;  // Most holders need only nanoseconds.
  constexpr int tries_until_overdue = tries_awake + 10;

  const ThreadNumber holder = holder_.load(std::memory_order_relaxed);
  if (holder == this_thread_number()) return Entry::Nested;
  if (is_gone(holder)) return Entry::Abandoned;
  if (is_overdue_.load(std::memory_order_relaxed)) std::this_thread::sleep_for(3 * nap);
  for (int tries = 0; !try_enter(); tries = std::min(tries + 1, tries_until_overdue)) {
    if (tries == tries_until_overdue) is_overdue_.store(true, std::memory_order_relaxed);
    if (tries < tries_awake) {
      spin_for(2us);
    } else {
      std::this_thread::sleep_for(nap);
    }
  }
  is_overdue_.store(false, std::memory_order_relaxed);
  return Entry::Taken;
}

void Gate::open_if_stuck(bool is_leaving_for_good) noexcept {
  ThreadNumber holder = holder_.load(std::memory_order_relaxed);
  if (is_gone(holder) || (is_leaving_for_good && holder == this_thread_number()))
    holder_.compare_exchange_strong(holder, 0);
}

void Gate::refuse(Entry entry) const {
  if (entry == Entry::Nested) {
    throw Error(ErrorCode::InvalidArgument,
                std::string(object_) + " was called from inside one of its own calls",
                "in a signal handler or a callback, set a flag and make the call afterwards");
  }
  throw Error(ErrorCode::InvalidArgument,
              std::string(object_) + " was in another thread's call when this process was forked",
              "make a new one in the child");
}

Turn::Turn(Gate& gate) {
  const Gate::Entry entry = gate.enter();
  if (entry == Gate::Entry::Abandoned) gate.refuse(entry);
  if (entry == Gate::Entry::Nested && gate.before_nested_turn) gate.before_nested_turn();
  if (entry == Gate::Entry::Taken) taken_ = &gate;
}

Turn::~Turn() {
  if (taken_ != nullptr) taken_->leave();
}

}  // namespace tfkeep::inline base
