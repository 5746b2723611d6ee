#pragma once

#include <tfkeep/update.h>

#include <optional>
#include <string_view>

#include "kernels/update/driver.h"

namespace tfkeep {

/// An update's sparse gradient, with its indices checked and its SparseMode carried out.
struct SparseGradient {
  SparseGradient(std::string_view op, const Update& update, const StepOptions& options,
                 Driver& driver);

  Tensor values;
  /// Int64, on the CPU. Absent if the gradient has become dense.
  std::optional<Tensor> rows;
};

}  // namespace tfkeep
