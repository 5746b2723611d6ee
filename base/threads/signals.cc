#include "base/threads/signals.h"

#include <pthread.h>

namespace tfkeep::inline base {
namespace {

sigset_t outside_signals() {
  sigset_t signals;
  sigfillset(&signals);
  // A thread brings these on itself, except SIGPROF: a profiler must see every thread.
  for (const int own :
       {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGSYS, SIGPIPE, SIGXFSZ, SIGPROF})
    sigdelset(&signals, own);
  return signals;
}

}  // namespace

bool is_outside_signal(int number) {
  const sigset_t signals = outside_signals();
  return sigismember(&signals, number) == 1;
}

void HeldSignals::hold() noexcept {
  const sigset_t signals = outside_signals();
  pthread_sigmask(SIG_BLOCK, &signals, &before_);
}

void HeldSignals::release() const noexcept { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

void HeldSignals::let_in_unhandled() const noexcept {
  sigset_t unhandled;
  sigemptyset(&unhandled);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_DFL && sigismember(&before_, number) == 0)
      sigaddset(&unhandled, number);
  }
  pthread_sigmask(SIG_UNBLOCK, &unhandled, nullptr);
}

}  // namespace tfkeep::inline base
