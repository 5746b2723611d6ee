#pragma once

#include <tfkeep/tensor.h>

#include <span>
#include <vector>

namespace tfkeep {

/// The sum of the squares of each float tensor on the CPU, in double, as one parallel job. The
/// order of summing depends on neither the thread count nor the instruction set.
std::vector<double> cpu_squared_norms(std::span<const Tensor* const> tensors);

}  // namespace tfkeep
