#pragma once

// How one launch covers many tensors, and what each of its threads does. This is plain C++, so
// that a test without a GPU can play every thread.

#include <functional>
#include <span>
#include <vector>

#include "kernels/cuda/packets.h"
#include "kernels/update/driver.h"

namespace tfkeep::kernels::cuda {

inline constexpr unsigned block_threads = 256;
inline constexpr std::size_t block_cells = 4096;

/// A job as the GPU sees it. A cell is an element to update; one thread takes all its entries, in
/// order.
template <class T>
struct BlockJob {
  Pass<T> pass;
  std::size_t first_block = 0;
  std::size_t cells = 0;
  /// How many of the first cells go in packets.
  std::size_t packed_cells = 0;
  // Only if it is sparse. Group g is row rows[g], and takes the gradient's rows from
  // entries[starts[g]] up to entries[starts[g + 1]].
  std::size_t row_length = 0;
  const std::int64_t* rows = nullptr;
  const std::int64_t* starts = nullptr;
  const std::int64_t* entries = nullptr;
};

template <class T>
struct Launch {
  /// Copies numbers to where the threads can read them.
  using Upload = std::function<const std::int64_t*(std::span<const std::int64_t>)>;
  Launch(std::span<const Job<T>> given, const Upload& upload);

  std::vector<BlockJob<T>> jobs;
  std::size_t blocks = 0;
  bool mixes_types = false;
};

/// The last of the items whose first_block is at most `block`.
template <class Item>
TFKEEP_KERNEL_INLINE const Item& owner_of(std::size_t block, const Item* items, unsigned count) {
  while (count > 1) {
    const unsigned half = count / 2;
    if (items[half].first_block <= block) items += half;
    count -= half;
  }
  return *items;
}

template <bool Mixed, class Formula, class T>
TFKEEP_KERNEL_INLINE void run_thread(const Formula& formula, const BlockJob<T>& job,
                                     std::size_t block, unsigned thread) {
  const Pass<T> pass = job.pass;
  const std::size_t begin = (block - job.first_block) * block_cells;
  const std::size_t end = job.cells - begin < block_cells ? job.cells : begin + block_cells;
  const std::size_t packed_end = job.packed_cells < begin ? begin
                                 : job.packed_cells < end ? job.packed_cells
                                                          : end;
  for (std::size_t at = begin + thread * packet_size<T>; at < packed_end;
       at += block_threads * packet_size<T>) {
    update_at<PacketMemory<T, Mixed>>(formula, pass, at, at);
  }
  const bool sparse = job.rows != nullptr;
  const std::size_t length = job.row_length;
  for (std::size_t cell = packed_end + thread; cell < end; cell += block_threads) {
    const std::size_t group = sparse ? cell / length : 0;
    const std::size_t column = cell - group * length;
    const std::size_t at =
        sparse ? static_cast<std::size_t>(job.rows[group]) * length + column : cell;
    const std::int64_t last = sparse ? job.starts[group + 1] : 1;
    for (std::int64_t next = sparse ? job.starts[group] : 0; next < last; ++next) {
      const std::size_t from =
          sparse ? static_cast<std::size_t>(job.entries[next]) * length + column : cell;
      update_at<ScalarMemory<T, Mixed>>(formula, pass, at, from);
    }
  }
}

}  // namespace tfkeep::kernels::cuda
