#include <variant>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/runtime.cuh"

namespace tfkeep::kernels::cuda {
namespace {

template <bool Mixed, class Formula, class T>
__global__ __launch_bounds__(block_threads) void update_kernel(Formula formula,
                                                               const BlockJob<T>* __restrict__ jobs,
                                                               unsigned count) {
  run_thread<Mixed>(formula, owner_of(blockIdx.x, jobs, count), blockIdx.x, threadIdx.x);
}

template <bool Mixed, class T>
struct Launcher {
  const Launch<T>& launch;
  Queue& queue;

  template <class Formula>
  void operator()(const Formula& formula) const {
    const BlockJob<T>* jobs = queue.upload<BlockJob<T>>(launch.jobs);
    update_kernel<Mixed>
        <<<static_cast<unsigned>(launch.blocks), block_threads, 0, queue.stream()>>>(
            formula, jobs, static_cast<unsigned>(launch.jobs.size()));
    check(cudaGetLastError(), "launch an update");
  }
};

template <class T>
void run_jobs(Queue& queue, const formulas::Formula<T>& formula, std::span<const Job<T>> jobs) {
  const Launch<T> launch(jobs,
                         [&](std::span<const std::int64_t> table) { return queue.upload(table); });
  if constexpr (std::is_same_v<T, float>) {
    if (launch.mixes_types) return std::visit(Launcher<true, T>{launch, queue}, formula);
  }
  std::visit(Launcher<false, T>{launch, queue}, formula);
}

class CudaDriver final : public Driver {
 public:
  CudaDriver(Device device, const Stream& stream) : queue_(device, stream) {}

  void run(const formulas::Formula<float>& formula, std::span<const Job<float>> jobs) override {
    run_jobs(queue_, formula, jobs);
  }
  void run(const formulas::Formula<double>& formula, std::span<const Job<double>> jobs) override {
    run_jobs(queue_, formula, jobs);
  }
  std::vector<double> squared_norms(std::span<const Tensor* const> tensors) override {
    return squared_norms_on(queue_, tensors);
  }
  Tensor scratch(DType dtype, Shape shape) override {
    const std::size_t size = shape.element_count() * dtype_size(dtype);
    void* memory = queue_.borrow(size);
    check(cudaMemsetAsync(memory, 0, size, queue_.stream()), "zero scratch memory");
    return Tensor::view_on(queue_.device(), dtype, std::move(shape), memory);
  }

 private:
  Queue queue_;
};

}  // namespace

std::unique_ptr<Driver> driver(Device device, const Stream& stream) {
  return std::make_unique<CudaDriver>(device, stream);
}

}  // namespace tfkeep::kernels::cuda
