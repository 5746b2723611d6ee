#include <tfkeep/runtime.h>

#include <sched.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "base/threads/interrupt.h"

namespace tfkeep {
namespace {

std::atomic<std::size_t> chosen_threads{0};
std::atomic<bool> interrupted{false};
thread_local const std::atomic<bool>* thread_interrupted = nullptr;

std::size_t default_thread_count() {
  constexpr long most_threads = 1024;
  if (const char* text = std::getenv("TFKEEP_THREADS")) {
    const long count = std::strtol(text, nullptr, 10);
    if (count > 0) return static_cast<std::size_t>(std::min(count, most_threads));
  }
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return static_cast<std::size_t>(CPU_COUNT(&cores));
}

}  // namespace

std::string_view version() noexcept { return TFKEEP_VERSION; }

std::size_t thread_count() noexcept {
  static const std::size_t by_default = default_thread_count();
  const std::size_t chosen = chosen_threads.load();
  return chosen != 0 ? chosen : by_default;
}

void set_thread_count(std::size_t count) noexcept { chosen_threads = count; }

void request_interrupt() noexcept { interrupted = true; }

void clear_interrupt() noexcept { interrupted = false; }

InterruptScope::InterruptScope(const std::atomic<bool>& flag) noexcept
    : outer_(std::exchange(thread_interrupted, &flag)) {}

InterruptScope::~InterruptScope() { thread_interrupted = outer_; }

const std::atomic<bool>* base::interrupt_flag() noexcept { return thread_interrupted; }

void throw_if_interrupted() {
  if (interrupted.load() || (thread_interrupted != nullptr && thread_interrupted->load()))
    throw Error(ErrorCode::Interrupted, "interrupted");
}

}  // namespace tfkeep
