#pragma once

// How an object with state lets in one call at a time, whatever threads, signal handlers and forks
// do. A mutex cannot: it hangs a handler that interrupts its holder, and a child that lacks it.
//
// A Gate records which thread is inside, so a caller that finds it shut knows why. If that is
// another thread, it waits. If it is this thread, or one that a fork left behind, waiting would
// never end, so the call goes ahead or is refused. Most calls take a Turn; a hot one calls lock().

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "base/threads/signals.h"

namespace tfkeep::inline base {

/// Never 0, never used twice, and the same for a thread before and after it forks.
using ThreadNumber = std::uint64_t;
extern constinit thread_local ThreadNumber own_thread_number;
ThreadNumber take_thread_number() noexcept;
inline ThreadNumber this_thread_number() noexcept {
  return own_thread_number != 0 ? own_thread_number : take_thread_number();
}

/// Remembers the process in which it was made.
class Birthplace {
 public:
  Birthplace() noexcept;
  /// Whether this is a forked child's copy.
  [[nodiscard]] bool is_inherited() const noexcept {
    return forks_ != forks_so_far.load(std::memory_order_relaxed);
  }

  /// When this process was forked, on the steady clock: what it inherited is as of then.
  static std::int64_t fork_time() noexcept;

  /// How many forks lie between the program's start and this process.
  static std::atomic<unsigned> forks_so_far;

 private:
  unsigned forks_;
};

/// Keeps for ever what a forked child must not destroy: its destructor would wait for a thread that
/// the child lacks, or touch the parent's files.
void leave_to_parent(std::shared_ptr<const void> inherited);

class Gate {
 public:
  enum class Entry {
    Taken,
    Nested,     ///< This thread is inside already: the caller is a callback or a signal handler.
    Abandoned,  ///< A thread was inside when the process forked, and this child lacks it.
  };

  /// `object` names the owner in errors, such as "the record writer".
  explicit Gate(const char* object) noexcept : object_(object) {}

  /// Waits for any other thread to leave. Only Taken needs a leave().
  [[nodiscard]] Entry enter() noexcept {
    return !is_overdue_.load(std::memory_order_relaxed) && try_enter() ? Entry::Taken
                                                                       : wait_to_enter();
  }
  /// Enters only if nobody is inside.
  [[nodiscard]] bool try_enter() noexcept {
    ThreadNumber nobody = 0;
    return holder_.compare_exchange_strong(nobody, this_thread_number(), std::memory_order_acquire,
                                           std::memory_order_relaxed);
  }
  void leave() noexcept { holder_.store(0, std::memory_order_release); }

  /// For a std::unique_lock: enters, and throws InvalidArgument unless that gives Taken.
  void lock() {
    if (const Entry entry = enter(); entry != Entry::Taken) [[unlikely]] {
      refuse(entry);
    }
  }
  void unlock() noexcept { leave(); }

  /// Opens the gate if a fork left its holder behind. `is_leaving_for_good` says that this thread
  /// will never leave either, as when its signal handler has called exit(). Use it only for an
  /// object that is sound wherever a call stops.
  void open_if_stuck(bool is_leaving_for_good = false) noexcept;

  [[noreturn]] void refuse(Entry entry) const;

  /// For a holder that lets signals in while another thread works for it: a handler's Turn starts
  /// with this call, which can wait for that work. Only the holder may set it.
  std::function<void()> before_nested_turn;

 private:
  Entry wait_to_enter() noexcept;

  std::atomic<ThreadNumber> holder_{0};
  std::atomic<bool> is_overdue_{false};  // A thread has waited long, so newcomers stand back.
  const char* object_;
};

/// A call during which no signal handler runs on its thread, so that a handler may use the object.
/// The call's own callbacks may use it too. That takes two system calls; a call that cannot afford
/// them locks the gate, which refuses a handler instead.
class Turn {
 public:
  /// Throws InvalidArgument if the gate is abandoned.
  explicit Turn(Gate& gate);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  HeldSignals signals;

 private:
  Gate* taken_ = nullptr;
};

}  // namespace tfkeep::inline base
