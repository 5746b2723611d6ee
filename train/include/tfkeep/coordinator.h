#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

namespace tfkeep {

/// Stops a group of threads together, and carries the first error to whoever joins them, as
/// `tf.train.Coordinator` does. Any thread may call it.
class Coordinator {
 public:
  using Seconds = std::chrono::duration<double>;

  /// An exception for which `is_clean_stop` is true, such as one for the end of the input, stops
  /// the group without being an error.
  explicit Coordinator(std::function<bool(std::exception_ptr)> is_clean_stop = {});
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  /// Requests a stop, and waits for every thread.
  ~Coordinator();

  /// Runs `body` on a new thread. An exception from it is passed to request_stop().
  void spawn(std::function<void(std::stop_token)> body);

  /// Only the first request can store an error. After join(), an error is thrown right here.
  void request_stop(const std::exception_ptr& error = nullptr);
  [[nodiscard]] bool should_stop() const;
  [[nodiscard]] std::stop_token stop_token() const;
  /// False if the time ran out first.
  bool wait_for_stop(std::optional<Seconds> timeout = {}) const;
  /// Forgets the request and the error. Tokens handed out earlier stay stopped.
  void clear_stop();

  /// Waits until the threads end, or for `grace_period` after a stop is requested. Then throws the
  /// stored error, or else Io if threads are still running, unless `ignore_live_threads`.
  void join(Seconds grace_period = Seconds(120), bool ignore_live_threads = false);
  void raise_requested_exception() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tfkeep
