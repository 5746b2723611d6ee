#pragma once

#include <tfkeep/tensor.h>

#include <cmath>
#include <span>
#include <vector>

namespace tfkeep::kernels {

/// The sum of the squares of each float tensor on the CPU, in double, as one parallel job. The
/// order of summing depends on neither the thread count nor the instruction set.
std::vector<double> cpu_squared_norms(std::span<const Tensor* const> tensors);

/// What scales a tensor of that norm down to `limit`: exactly 1 within it, NaN if it is not finite.
inline double clipping_factor(double norm, double limit) {
  if (!std::isfinite(norm)) return NAN;
  return norm > limit ? limit / norm : 1;
}

}  // namespace tfkeep::kernels
