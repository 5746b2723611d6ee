#pragma once

// How calls share the process with Python: its GIL and its signal handlers. For its exit, see
// daemon_threads.cc.
//
// A call never waits for an object's gate while it holds the GIL, since the thread inside may need
// the GIL for a callback.

#include <nanobind/nanobind.h>
#include <tfkeep/runtime.h>

#include <csignal>
#include <optional>
#include <utility>
#include <vector>

#include "base/threads/look.h"

namespace tfkeep::python {

/// Holds the GIL, on any thread.
class HeldGil {
 public:
  HeldGil() : before_(PyGILState_Ensure()) {}
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_;
};

/// Runs Python code from inside the library.
template <class Work>
auto calling_back(Work work) {
  const HeldGil gil;
  return work();
}

class ReleasedGil {
 public:
  ReleasedGil() : thread_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { PyEval_RestoreThread(thread_); }

 private:
  PyThreadState* thread_;
};

/// For a long wait. Throws what a handler raises.
void run_signal_handlers();

/// On the main thread, makes Ctrl-C interrupt the library. A program that has set a handler of its
/// own may want the call to finish, so that handler runs afterwards, as it does for any C call.
class CtrlC {
 public:
  CtrlC();
  CtrlC(const CtrlC&) = delete;
  CtrlC& operator=(const CtrlC&) = delete;
  ~CtrlC();

  /// Throws Interrupted if Ctrl-C came since Python last looked. Call it with or without the GIL.
  static void throw_if_pending();

 private:
  std::optional<InterruptScope> scope_;
};

/// On the main thread, keeps Python's signal handlers, Ctrl-C's included, from running in a call's
/// callbacks. They run once the call has returned. Make it with the GIL.
class PostponedHandlers {
 public:
  PostponedHandlers();
  PostponedHandlers(const PostponedHandlers&) = delete;
  PostponedHandlers& operator=(const PostponedHandlers&) = delete;
  ~PostponedHandlers() { resume(); }

 private:
  void resume() noexcept;

  std::vector<std::pair<int, struct sigaction>> replaced_;
};

/// For work in memory, which always runs to its end.
template <class Work>
auto computing(Work work) {
  const ReleasedGil released;
  return work();
}

/// For work on files.
template <class Work>
auto blocking(Work work) {
  const CtrlC ctrl_c;
  const NewLook look;
  return computing(work);
}

}  // namespace tfkeep::python
