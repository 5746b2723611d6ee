#pragma once

// What the CUDA sources share.

#include <cuda_runtime_api.h>

#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/cuda.h"

namespace tfkeep::kernels::cuda {

/// Throws Io, saying what was being done, unless `status` is a success.
void check(cudaError_t status, const char* action);

/// Makes a GPU the calling thread's for a scope.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int before_ = -1;  // Unless it must be restored.
};

/// A stream, with its GPU made current, and memory that lasts through the work queued on it.
class Queue {
 public:
  /// Throws InvalidArgument if the stream is another GPU's.
  Queue(Device device, const Stream& stream);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }

  void* borrow(std::size_t size);

  /// `values` must be in pageable memory, which CUDA has read by the time that this returns.
  template <class T>
  const T* upload(std::span<const T> values) {
    void* copy = borrow(values.size_bytes());
    check(
        cudaMemcpyAsync(copy, values.data(), values.size_bytes(), cudaMemcpyHostToDevice, stream_),
        "copy a table");
    return static_cast<const T*>(copy);
  }

 private:
  Device device_;
  DeviceScope scope_;
  cudaStream_t stream_;
  std::vector<void*> borrowed_;
};

/// Sums in an order that depends only on the tensors' sizes, and waits for the result.
std::vector<double> squared_norms_on(Queue& queue, std::span<const Tensor* const> tensors);

}  // namespace tfkeep::kernels::cuda
