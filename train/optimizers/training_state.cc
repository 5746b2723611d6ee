#include "train/optimizers/training_state.h"

#include <fmt/core.h>
#include <tfkeep/cast.h>
#include <tfkeep/gpu.h>

#include <algorithm>

#include "base/require.h"
#include "base/tensor/tensor_stream.h"

namespace tfkeep::train {

DType state_dtype(DType weights) {
  if (dtype_kind(weights) != DTypeKind::Float || dtype_size(weights) < 2) {
    refuse(fmt::format("{} weights cannot be trained", dtype_name(weights)),
           "use float32, float64, float16 or bfloat16");
  }
  return weights == DType::Float64 ? weights : DType::Float32;
}

Tensor filled(DType dtype, const Shape& shape, double value, Device device) {
  if (value == 0) return zeros_on(device, dtype, shape);
  const Tensor tensor = Tensor::uninitialized(dtype, shape);
  const std::size_t count = tensor.element_count();
  if (count > 0) cast_into(Tensor::scalar(value), tensor.flat_range(0, 1));
  for (std::size_t done = 1; done < count; done *= 2)
    copy_elements(tensor, 0, tensor, done, std::min(done, count - done));
  return to_device(tensor, device);
}

Tensor converted_copy(const Tensor& tensor, DType dtype) {
  return to_device(cast(to_device(tensor, Device::cpu()), dtype), tensor.device());
}

Tensor usable_gradient(const Tensor& gradient, DType dtype) {
  const DTypeKind kind = dtype_kind(gradient.dtype());
  const bool needs_cast =
      kind == DTypeKind::Float
          ? dtype_size(gradient.dtype()) < 2 || state_dtype(gradient.dtype()) != state_dtype(dtype)
          : kind == DTypeKind::Signed || kind == DTypeKind::Unsigned;
  return needs_cast ? converted_copy(gradient, dtype) : gradient;
}

}  // namespace tfkeep::train
