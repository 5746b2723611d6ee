#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>

namespace tfkeep::inline base {

/// This process's own `State`. A forked child gets a new one, since the parent's may be locked or
/// wait for threads that the child lacks. It is never destroyed, so exit handlers may use it.
template <class State>
State& per_process() {
  struct Owned {
    State state;
    pid_t process = getpid();
    Owned* parents = nullptr;  // Keeps a leak checker from missing it.
  };
  static std::atomic<Owned*> newest{nullptr};
  Owned* known = newest;
  while (known == nullptr || known->process != getpid()) {
    auto fresh = std::make_unique<Owned>();
    fresh->parents = known;
    if (newest.compare_exchange_strong(known, fresh.get())) known = fresh.release();
  }
  return known->state;
}

}  // namespace tfkeep::inline base
