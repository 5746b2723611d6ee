#include <algorithm>
#include <iterator>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "kernels/squared_norm.h"
#include "kernels/tasks.h"
#include "kernels/update/cpu_loops.h"
#include "kernels/update/driver.h"

namespace tfkeep {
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

template <class T>
std::size_t traffic_of(const Job<T>& job) {
  std::size_t bytes = 0;
  job.pass.for_each_array([&](const Floats& floats) {
    const std::size_t row = job.length * floats.element_size();
    // A scattered row costs as much as several cache lines in a stream.
    bytes += job.rows.empty() ? row : job.rows.size() * (row + 256);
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
  const auto run = [&](const Task& task) {
    if (!task.job->rows.empty()) return update_share(formula, *task.job, task.first, task.limit);
    const Stretch stretch{task.first, task.first};
    update(formula, *task.job, {&stretch, 1}, task.limit - task.first);
  };

  std::size_t bytes = 0;
  for (const Job<T>& job : jobs) bytes += traffic_of(job);
  if (workers_for(bytes) == 1) {
    for (const Job<T>& job : jobs) run({&job, 0, job.rows.empty() ? job.length : 1});
    return;
  }
  const std::size_t piece = bytes < 16 * least_parallel_bytes ? 16 << 10 : 256 << 10;
  std::vector<Task> tasks;
  for (const Job<T>& job : jobs) {
    if (job.rows.empty()) {
      for (std::size_t first = 0; first < job.length; first += piece) {
        tasks.push_back({&job, first, std::min(job.length, first + piece)});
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
    return Tensor::zeros(dtype, std::move(shape));
  }
};

}  // namespace

std::unique_ptr<Driver> cpu_driver() { return std::make_unique<CpuDriver>(); }

}  // namespace tfkeep
