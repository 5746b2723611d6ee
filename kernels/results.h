#pragma once

#include <tfkeep/tensor.h>

namespace tfkeep::kernels {

/// An uninitialised tensor for an op to return. Ops run again and again on the same sizes, so this
/// prefers the memory of a dropped result to fresh pages, which the system must first zero.
Tensor new_result(DType dtype, Shape shape);

/// new_result(), zeroed on all cores if it is large.
Tensor zeroed_result(DType dtype, Shape shape);

/// Tensor::clone() into new_result(), on all cores if it is large.
Tensor copy_as_result(const Tensor& tensor);

}  // namespace tfkeep::kernels
