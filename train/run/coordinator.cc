#include <tfkeep/coordinator.h>

#include <tfkeep/error.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/text.h"

namespace tfkeep {

struct Coordinator::State {
  /// Returns false if it is too late for anyone to hear of the error.
  bool stop(const std::exception_ptr& reported) {
    const bool is_error = reported && !(is_clean_stop && is_clean_stop(reported));
    std::unique_lock lock(mutex);
    if (is_error && joined) return false;
    if (!std::exchange(stopped, true) && is_error) error = reported;
    changed.notify_all();
    const std::stop_source requested = source;
    lock.unlock();  // The tokens' callbacks may call the coordinator.
    requested.request_stop();
    return true;
  }

  std::function<bool(std::exception_ptr)> is_clean_stop;
  std::mutex mutex;
  std::condition_variable changed;
  std::stop_source source;
  bool stopped = false;
  bool joined = false;
  std::exception_ptr error;
  std::size_t running = 0;
  std::vector<std::jthread> threads;
};

Coordinator::Coordinator(std::function<bool(std::exception_ptr)> is_clean_stop)
    : state_(std::make_unique<State>()) {
  state_->is_clean_stop = std::move(is_clean_stop);
}

Coordinator::~Coordinator() {
  state_->stop(nullptr);
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [&] { return state_->running == 0; });
}

void Coordinator::spawn(std::function<void(std::stop_token)> body) {
  const std::lock_guard lock(state_->mutex);
  state_->threads.emplace_back(
      [&state = *state_, body = std::move(body), token = state_->source.get_token()] {
        try {
          body(token);
        } catch (...) {
          state.stop(std::current_exception());
        }
        const std::lock_guard ending(state.mutex);
        --state.running;
        state.changed.notify_all();
      });
  ++state_->running;
}

void Coordinator::request_stop(const std::exception_ptr& error) {
  if (!state_->stop(error)) std::rethrow_exception(error);
}

bool Coordinator::should_stop() const { return wait_for_stop(Seconds(0)); }

std::stop_token Coordinator::stop_token() const {
  const std::lock_guard lock(state_->mutex);
  return state_->source.get_token();
}

bool Coordinator::wait_for_stop(std::optional<Seconds> timeout) const {
  std::unique_lock lock(state_->mutex);
  const auto is_stopped = [&] { return state_->stopped; };
  if (!timeout) state_->changed.wait(lock, is_stopped);
  return is_stopped() ||
         (timeout->count() > 0 && state_->changed.wait_for(lock, *timeout, is_stopped));
}

void Coordinator::clear_stop() {
  const std::lock_guard lock(state_->mutex);
  if (state_->stopped) state_->source = {};
  state_->stopped = false;
  state_->joined = false;
  state_->error = nullptr;
}

void Coordinator::join(Seconds grace_period, bool ignore_live_threads) {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [&] { return state_->running == 0 || state_->stopped; });
  if (state_->changed.wait_for(lock, grace_period, [&] { return state_->running == 0; }))
    state_->threads.clear();
  state_->joined = true;
  if (state_->error) std::rethrow_exception(state_->error);
  if (state_->running > 0 && !ignore_live_threads) {
    throw Error(ErrorCode::Io,
                counted(state_->running, "thread") + " did not stop within the grace period",
                "make each check its stop token");
  }
}

void Coordinator::raise_requested_exception() const {
  const std::lock_guard lock(state_->mutex);
  if (state_->error) std::rethrow_exception(state_->error);
}

}  // namespace tfkeep
