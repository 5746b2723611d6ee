#include "base/threads/forks.h"

#include <pthread.h>

namespace tfkeep::inline base {
namespace {

constinit std::mutex fork_mutex;

[[gnu::constructor(101)]] void make_forks_wait() {
  const auto unlock = [] { fork_mutex.unlock(); };
  pthread_atfork([] { fork_mutex.lock(); }, unlock, unlock);
}

}  // namespace

PostponedForks::PostponedForks() : lock_(fork_mutex) {}

}  // namespace tfkeep::inline base
