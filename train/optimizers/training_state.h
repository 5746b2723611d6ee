#pragma once

#include <tfkeep/tensor.h>

namespace tfkeep::train {

/// The dtype in which a weight's slots and averages are kept: a bfloat16 moment would never decay.
/// Throws InvalidArgument for a dtype that cannot be trained.
DType state_dtype(DType weights);

Tensor filled(DType dtype, const Shape& shape, double value, Device device = {});

/// A copy on the same device, in another dtype.
Tensor converted_copy(const Tensor& tensor, DType dtype);

/// Casts a gradient to `dtype`, as Keras does, unless a step on weights of that dtype can read it
/// as it is: float32, float16 and bfloat16 mix freely.
Tensor usable_gradient(const Tensor& gradient, DType dtype);

}  // namespace tfkeep::train
