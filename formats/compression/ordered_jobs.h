#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <future>

#include "base/threads/parallel.h"
#include "base/threads/signals.h"

namespace tfkeep::formats {

/// Runs a few jobs at a time and hands their results to `take`, in order, on the caller's thread.
/// The threads are its own, because writers are called from inside a pipeline, which has the
/// pool's.
template <class Result>
class OrderedJobs {
 public:
  /// `most` bounds the jobs at a time, and so the memory, on a machine with many cores.
  OrderedJobs(std::size_t most, std::function<void(const Result&)> take)
      : most_(std::min(most, buffered_worker_count() + 1)), take_(std::move(take)) {}

  template <class Job>
  void start(Job job) {
    if (running_.size() == most_) take_oldest();
    running_.push_back(start_thread(std::move(job)));
  }
  void finish() {
    while (!running_.empty()) take_oldest();
  }

 private:
  void take_oldest() {
    std::future<Result> oldest = std::move(running_.front());
    running_.pop_front();
    take_(oldest.get());
  }

  std::size_t most_;
  std::function<void(const Result&)> take_;
  std::deque<std::future<Result>> running_;
};

}  // namespace tfkeep::formats
