#include <algorithm>
#include <bit>
#include <iterator>
#include <map>
#include <numeric>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "kernels/ops/squared_norm.h"
#include "kernels/results.h"
#include "kernels/tasks.h"
#include "kernels/update/cpu_loops.h"
#include "kernels/update/driver.h"

namespace tfkeep::kernels {
namespace {

/// Treats subnormal numbers as 0 for a scope, as TensorFlow's kernels do. The mean of a gradient
/// that stays 0 decays into them, and many processors are then a hundred times slower.
class FlushSubnormals {
 public:
  FlushSubnormals() { set_mode(before_ | flush); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { set_mode(before_); }

 private:
#if defined(__x86_64__)
  static constexpr unsigned flush = 0x8040;
  static unsigned mode() { return _mm_getcsr(); }
  static void set_mode(unsigned bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__) && !defined(__clang__)
  static constexpr unsigned flush = 1U << 24;
  static unsigned mode() { return __builtin_aarch64_get_fpcr(); }
  static void set_mode(unsigned bits) { __builtin_aarch64_set_fpcr(bits); }
#else
  static constexpr unsigned flush = 0;
  static unsigned mode() { return 0; }
  static void set_mode(unsigned) {}
#endif
  unsigned before_ = mode();
};

template <class T>
void update(const formulas::Formula<T>& formula, const Job<T>& job,
            std::span<const Stretch> stretches, std::size_t length) {
  const FlushSubnormals flushing;
  if constexpr (std::is_same_v<T, float>) {
    if (job.mixes_types()) return update_stretches<T, true>(formula, job.pass, stretches, length);
  }
  update_stretches<T, false>(formula, job.pass, stretches, length);
}

/// Each row belongs to one of the `shares`, so its entries apply in order whatever their number.
template <class T>
void update_share(const formulas::Formula<T>& formula, const Job<T>& job, std::size_t share,
                  std::size_t shares) {
  Stretch batch[1024];
  std::size_t size = 0;
  for (std::size_t entry = 0; entry < job.rows.size(); ++entry) {
    const auto row = static_cast<std::size_t>(job.rows[entry]);
    const std::uint64_t scrambled = (row * 0x9E3779B97F4A7C15U) >> 32;
    batch[size] = {.at = row * job.length, .from = entry * job.length};
    size += (scrambled * shares) >> 32 == share ? 1 : 0;
    if (size == std::size(batch) || entry + 1 == job.rows.size()) {
      update(formula, job, {batch, size}, job.length);
      size = 0;
    }
  }
}

/// The rows of a padded job, in the order of the variable. Dealing them into buckets first leaves
/// little to sort.
template <class T>
std::vector<Stretch> sorted_rows(const Job<T>& job) {
  const std::size_t count = job.rows.size();
  const auto bucket_bits = std::bit_width(job.padded_length / (count + 1));
  const auto start_of = [&](std::size_t entry) {
    return static_cast<std::size_t>(job.rows[entry]) * job.length;
  };
  // Each bound begins as the end of its bucket, and moves back as the bucket fills from behind.
  std::vector<std::size_t> bounds((job.padded_length >> bucket_bits) + 2);
  for (std::size_t entry = 0; entry < count; ++entry) ++bounds[start_of(entry) >> bucket_bits];
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  std::vector<Stretch> rows(count);
  for (std::size_t entry = 0; entry < count; ++entry)
    rows[--bounds[start_of(entry) >> bucket_bits]] = {start_of(entry), entry * job.length};
  for (std::size_t bucket = 0; bucket + 1 < bounds.size(); ++bucket)
    std::ranges::sort(rows.data() + bounds[bucket], rows.data() + bounds[bucket + 1], {},
                      &Stretch::at);
  return rows;
}

/// Updates the elements of a padded job from `first` up to `limit`. The dense gradient exists only
/// a tile at a time, in the nearest cache, so rows of any width get the dense loop's speed.
template <class T>
void update_padded(const formulas::Formula<T>& formula, const Job<T>& job,
                   std::span<const Stretch> rows, std::size_t first, std::size_t limit) {
  constexpr std::size_t tile_length = 2048;
  alignas(64) T values[tile_length] = {};
  alignas(64) T sizes[tile_length] = {};
  const auto* given_values = reinterpret_cast<const T*>(job.pass.gradient.data);
  const auto* given_sizes = reinterpret_cast<const T*>(job.pass.gradient_sizes.data);
  Job<T> tiled = job;
  tiled.pass.gradient.data = reinterpret_cast<std::byte*>(values);
  if (given_sizes != nullptr) tiled.pass.gradient_sizes.data = reinterpret_cast<std::byte*>(sizes);

  auto next = std::ranges::partition_point(
      rows, [&](const Stretch& row) { return row.at + job.length <= first; });
  for (std::size_t begin = first; begin < limit; begin += tile_length) {
    const std::size_t end = std::min(limit, begin + tile_length);
    const auto for_each_overlap = [&](auto visit) {
      for (auto row = next; row != rows.end() && row->at < end; ++row) {
        const std::size_t start = std::max(row->at, begin);
        visit(start - begin, row->from + (start - row->at),
              std::min(row->at + job.length, end) - start);
      }
    };
    for_each_overlap([&](std::size_t place, std::size_t from, std::size_t count) {
      std::copy_n(given_values + from, count, values + place);
      if (given_sizes != nullptr) std::copy_n(given_sizes + from, count, sizes + place);
    });
    const Stretch tile{.at = begin, .from = 0};
    update(formula, tiled, {&tile, 1}, end - begin);
    for_each_overlap([&](std::size_t place, std::size_t /*from*/, std::size_t count) {
      std::fill_n(values + place, count, T(0));
      if (given_sizes != nullptr) std::fill_n(sizes + place, count, T(0));
    });
    while (next != rows.end() && next->at + job.length <= end) ++next;
  }
}

/// How many elements the job goes through in order; 0 if it visits scattered rows.
template <class T>
std::size_t streamed_length(const Job<T>& job) {
  if (job.padded_length > 0) return job.padded_length;
  return job.rows.empty() ? job.length : 0;
}

template <class T>
std::size_t traffic_of(const Job<T>& job) {
  const std::size_t streamed = streamed_length(job);
  std::size_t bytes = 0;
  job.pass.for_each_array([&](const Floats& floats) {
    const std::size_t size = floats.element_size();
    // A scattered row costs as much as several cache lines in a stream.
    bytes += streamed > 0 ? streamed * size : job.rows.size() * (job.length * size + 256);
  });
  return bytes;
}

template <class T>
void run_jobs(const formulas::Formula<T>& formula, std::span<const Job<T>> jobs) {
  /// Elements from `first` up to `limit`, or share `first` of `limit`.
  struct Task {
    const Job<T>* job;
    std::size_t first, limit;
  };
  std::map<const Job<T>*, std::vector<Stretch>> padded_rows;
  for (const Job<T>& job : jobs) {
    if (job.padded_length > 0) padded_rows[&job] = sorted_rows(job);
  }
  const auto run = [&](const Task& task) {
    if (task.job->padded_length > 0)
      return update_padded(formula, *task.job, padded_rows.at(task.job), task.first, task.limit);
    if (!task.job->rows.empty()) return update_share(formula, *task.job, task.first, task.limit);
    const Stretch stretch{task.first, task.first};
    update(formula, *task.job, {&stretch, 1}, task.limit - task.first);
  };

  std::size_t bytes = 0;
  for (const Job<T>& job : jobs) bytes += traffic_of(job);
  if (workers_for(bytes) == 1) {
    for (const Job<T>& job : jobs) run({&job, 0, std::max<std::size_t>(streamed_length(job), 1)});
    return;
  }
  const std::size_t piece = bytes < 16 * least_parallel_bytes ? 16 << 10 : 256 << 10;
  std::vector<Task> tasks;
  for (const Job<T>& job : jobs) {
    if (const std::size_t length = streamed_length(job); length > 0) {
      for (std::size_t first = 0; first < length; first += piece) {
        tasks.push_back({&job, first, std::min(length, first + piece)});
      }
    } else {
      const std::size_t shares = workers_for(traffic_of(job));
      for (std::size_t share = 0; share < shares; ++share) tasks.push_back({&job, share, shares});
    }
  }
  run_tasks(tasks.size(), bytes, [&](std::size_t index) { run(tasks[index]); });
}

class CpuDriver final : public Driver {
 public:
  [[nodiscard]] bool pads_gradients() const override { return true; }
  void run(const formulas::Formula<float>& formula, std::span<const Job<float>> jobs) override {
    run_jobs(formula, jobs);
  }
  void run(const formulas::Formula<double>& formula, std::span<const Job<double>> jobs) override {
    run_jobs(formula, jobs);
  }
  std::vector<double> squared_norms(std::span<const Tensor* const> tensors) override {
    return cpu_squared_norms(tensors);
  }
  Tensor scratch(DType dtype, Shape shape) override {
    // Fresh pages would cost a sparse step more than its arithmetic.
    return zeroed_result(dtype, std::move(shape));
  }
};

}  // namespace

std::unique_ptr<Driver> cpu_driver() { return std::make_unique<CpuDriver>(); }

}  // namespace tfkeep::kernels
