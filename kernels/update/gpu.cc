#include <tfkeep/gpu.h>

#include <tfkeep/error.h>
#include <tfkeep/trace.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "kernels/cuda/cuda.h"
#include "kernels/ops/refusal.h"

namespace tfkeep {
using namespace kernels;

namespace {

Tensor uninitialized_on(Device device, DType dtype, Shape shape) {
  if (device.is_cpu()) return Tensor::uninitialized(dtype, std::move(shape));
  require_device(device);
  if (dtype_size(dtype) == 0)
    refuse(device.to_string(), "a GPU cannot hold {} tensors", dtype_name(dtype));
  const auto memory = cuda::allocate(device, shape.element_count() * dtype_size(dtype));
  return Tensor::view_on(device, dtype, std::move(shape), memory.get(), memory);
}

/// The GPU that carries out a copy, or else the CPU.
Device copier_of(const Tensor& tensor, const Tensor& target) {
  return tensor.device().is_cpu() ? target.device() : tensor.device();
}

}  // namespace

bool is_built_with_cuda() noexcept { return cuda::census().built; }

int gpu_count() noexcept { return cuda::census().gpu_count; }

std::string gpu_device_name(int index) {
  return index >= 0 && index < gpu_count() ? cuda::name_of(Device::cuda(index)) : "";
}

void require_device(Device device) {
  if (device.is_cpu() || device.index() < gpu_count()) return;
  const cuda::Census& census = cuda::census();
  const std::string reason = census.gpu_count > 0
                                 ? "this machine has " + counted(census.gpu_count, "GPU")
                                 : census.absence;
  throw Error(
      ErrorCode::Unsupported, fmt::format("cannot use {}: {}", device.to_string(), reason),
      census.built ? "use the device cpu" : "use the device cpu, or build with TFKEEP_CUDA=ON");
}

Stream::Stream(Device device) : device_(device) {
  require_device(device);
  if (!device.is_cpu()) handle_ = cuda::create_stream(device);
}

Stream Stream::borrow(Device device, void* handle) {
  Stream stream;
  stream.device_ = device;
  stream.handle_ = std::shared_ptr<void>(handle, [](void*) {});
  return stream;
}

void synchronize(Device device, const Stream& stream) {
  require_device(device);
  if (!device.is_cpu()) cuda::wait(device, stream);
}

Tensor zeros_on(Device device, DType dtype, Shape shape, const Stream& stream) {
  if (device.is_cpu()) return Tensor::zeros(dtype, std::move(shape));
  Tensor tensor = uninitialized_on(device, dtype, std::move(shape));
  cuda::start_zeroing(device, tensor.address(), tensor.byte_count(), stream);
  return tensor;
}

Tensor pinned_tensor(DType dtype, Shape shape) {
  require_device(Device::cuda());
  const auto memory = cuda::allocate_pinned(shape.element_count() * dtype_size(dtype));
  return Tensor::view_on(Device::cpu(), dtype, std::move(shape), memory.get(), memory);
}

Tensor to_device(const Tensor& tensor, Device device, const Stream& stream) {
  if (tensor.device() == device) return tensor;
  Tensor copy = uninitialized_on(device, tensor.dtype(), tensor.shape());
  copy_into(tensor, copy, stream);
  return copy;
}

void start_copy(const Tensor& tensor, const Tensor& target, const Stream& stream) {
  if (tensor.dtype() != target.dtype() || tensor.shape() != target.shape() || !target.writable()) {
    refuse("copy", "cannot copy {} into {}{}", describe(tensor),
           target.writable() ? "" : "the read-only ", describe(target));
  }
  require_device(tensor.device());
  require_device(target.device());
  if (tensor.element_count() == 0) return;
  if (const Device copier = copier_of(tensor, target); !copier.is_cpu()) {
    // Another GPU's default stream does not wait for this one's.
    if (target.device() != copier) synchronize(target.device());
    cuda::start_copy(copier, tensor.address(), target.address(), tensor.byte_count(), stream);
  } else if (tensor.holds_strings()) {
    std::ranges::copy(tensor.strings(), target.mutable_strings().begin());
  } else {
    std::memmove(target.address(), tensor.address(), tensor.byte_count());
  }
}

void copy_into(const Tensor& tensor, const Tensor& target, const Stream& stream) {
  const TraceSpan span("tfkeep copy");
  start_copy(tensor, target, stream);
  synchronize(copier_of(tensor, target), stream);
}

}  // namespace tfkeep
