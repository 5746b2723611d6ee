#pragma once

// Tensors on NVIDIA GPUs. Every call exists in every build and also takes the CPU as its device.
// One that needs a GPU throws Unsupported, with the reason, where there is none.

#include <tfkeep/device.h>
#include <tfkeep/tensor.h>

#include <memory>
#include <string>

namespace tfkeep {

bool is_built_with_cuda() noexcept;
/// 0 without CUDA, a driver or a GPU.
int gpu_count() noexcept;
inline bool is_gpu_available() noexcept { return gpu_count() > 0; }
/// The product's name, such as "NVIDIA H100"; empty if there is no such GPU.
std::string gpu_device_name(int index = 0);

/// Throws Unsupported, saying what is missing, unless tensors can be put on `device`.
void require_device(Device device);

/// A queue of GPU work, which runs in order while the caller goes on. Copies share the queue. The
/// default is the default stream of whichever GPU a call's tensors are on.
class Stream {
 public:
  Stream() = default;
  /// A new stream. For the CPU, the default.
  explicit Stream(Device device);
  /// Another library's cudaStream_t, which must outlive this object.
  static Stream borrow(Device device, void* handle);

  /// The CPU for the default stream.
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] void* handle() const noexcept { return handle_.get(); }

 private:
  Device device_;
  std::shared_ptr<void> handle_;
};

/// Waits for the stream's work on `device`, and throws if any of it failed.
void synchronize(Device device, const Stream& stream = {});

Tensor zeros_on(Device device, DType dtype, Shape shape, const Stream& stream = {});

/// An uninitialised CPU tensor in page-locked memory, which GPUs read and write fastest.
Tensor pinned_tensor(DType dtype, Shape shape);

/// The tensor itself if it is on `device`, and otherwise a finished copy there.
Tensor to_device(const Tensor& tensor, Device device, const Stream& stream = {});

/// Copies between tensors of one dtype and shape, on any devices, and waits for the copy.
void copy_into(const Tensor& tensor, const Tensor& target, const Stream& stream = {});

/// Only queues that copy: leave both tensors alone, and alive, until synchronize(). It overlaps
/// with other work if the CPU's tensor is pinned.
void start_copy(const Tensor& tensor, const Tensor& target, const Stream& stream = {});

}  // namespace tfkeep
