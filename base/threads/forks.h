#pragma once

#include <mutex>

#include "base/threads/signals.h"

namespace tfkeep::inline base {

/// While it lives, fork() waits. For a short call into a library that takes locks of its own, which
/// a child would find taken for ever. These do not nest.
class PostponedForks {
 public:
  PostponedForks();

 private:
  HeldSignals signals_;  // A handler that forked or saved would wait for its own thread.
  std::lock_guard<std::mutex> lock_;
};

}  // namespace tfkeep::inline base
