#pragma once

#include <csignal>
#include <future>
#include <utility>

namespace tfkeep::inline base {

/// Whether a signal comes from outside, at any moment, and not from what a thread itself did.
bool is_outside_signal(int number);

/// While it lives, signals from outside wait or go to another thread, so no handler finds this
/// thread's work half done. A thread that is started meanwhile never gets them.
class HeldSignals {
 public:
  HeldSignals() noexcept { hold(); }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { release(); }

  /// Lets them in while `action` runs, at a point where a handler can do no harm.
  template <class Action>
  void letting_in(const Action& action) {
    struct HoldAgain {
      HeldSignals& signals;
      ~HoldAgain() { signals.hold(); }
    } const again{*this};
    release();
    action();
  }

  /// For long work: lets in those that have no handler, so that Ctrl-C still ends the program.
  void let_in_unhandled() const noexcept;

 private:
  void hold() noexcept;
  void release() const noexcept;

  sigset_t before_;
};

/// std::async() on a thread that gets no signals: a handler that ran there could wait for itself.
template <class Job>
auto start_thread(Job job) {
  const HeldSignals held;
  return std::async(std::launch::async, std::move(job));
}

}  // namespace tfkeep::inline base
