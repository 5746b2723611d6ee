#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace tfkeep::inline base {

/// How many workers to use where each holds a buffer: thread_count(), but few enough that memory
/// stays bounded on a machine with hundreds of cores.
std::size_t buffered_worker_count();

/// Calls body(index, worker) for each index below `count`, on up to `workers` threads including
/// the caller's. Indices start in order. `worker` is below `workers`, and no two running calls
/// share one. After a failure no further index starts, and the exception of the lowest failed index
/// is thrown, so errors do not depend on timing. Calls may nest.
void parallel_for(std::size_t count, std::size_t workers,
                  const std::function<void(std::size_t index, std::size_t worker)>& body);

/// Streams items through three stages: `produce` fills a worker's slot, one call at a time, and
/// returns false at the end; `transform` runs in parallel; `consume` runs one call at a time, in
/// the order produced. Every item before a failed one is consumed, and none after it.
void run_pipeline(std::size_t workers, const std::function<bool(std::size_t worker)>& produce,
                  const std::function<void(std::size_t worker)>& transform,
                  const std::function<void(std::size_t worker)>& consume);

/// run_pipeline() with one reused Slot for each worker, passed to the stages by reference.
template <class Slot, class Produce, class Transform, class Consume>
void pipeline(Produce produce, Transform transform, Consume consume) {
  struct alignas(128) Padded {
    Slot slot;
  };
  std::vector<Padded> slots(buffered_worker_count());
  run_pipeline(
      slots.size(), [&](std::size_t worker) { return produce(slots[worker].slot); },
      [&](std::size_t worker) { transform(slots[worker].slot); },
      [&](std::size_t worker) { consume(slots[worker].slot); });
}

}  // namespace tfkeep::inline base
