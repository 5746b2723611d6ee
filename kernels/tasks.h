#pragma once

// Shares a kernel's work among threads, once there is enough to repay waking them.

#include <tfkeep/runtime.h>

#include <algorithm>
#include <cstddef>

#include "base/threads/parallel.h"

namespace tfkeep::kernels {

/// The memory traffic from which a second thread was measured to help.
inline constexpr std::size_t least_parallel_bytes = std::size_t{2} << 20;

/// How many threads to use for work that moves `bytes`.
inline std::size_t workers_for(std::size_t bytes) {
  if (bytes < least_parallel_bytes) return 1;
  return std::min(thread_count(), 2 * bytes / least_parallel_bytes);
}

/// Calls task(index) for each index below `count`.
template <class Task>
void run_tasks(std::size_t count, std::size_t bytes, const Task& task) {
  const std::size_t workers = std::min(count, workers_for(bytes));
  if (workers > 1) {
    parallel_for(count, workers, [&](std::size_t index, std::size_t) { task(index); });
  } else {
    for (std::size_t index = 0; index < count; ++index) task(index);
  }
}

/// Calls range(begin, end) on pieces that make up [0, count), where each item moves `item_bytes`.
template <class Range>
void run_ranges(std::size_t count, std::size_t item_bytes, const Range& range) {
  const std::size_t bytes = count * item_bytes;
  // A piece of a large output spans huge pages of its own, so threads do not wait on one fault.
  const std::size_t piece_bytes = std::clamp<std::size_t>(bytes / 16, 256 << 10, 8 << 20);
  const std::size_t piece =
      std::max<std::size_t>(piece_bytes / std::max<std::size_t>(item_bytes, 1), 1);
  run_tasks((count + piece - 1) / piece, bytes,
            [&](std::size_t index) { range(index * piece, std::min(count, (index + 1) * piece)); });
}

}  // namespace tfkeep::kernels
