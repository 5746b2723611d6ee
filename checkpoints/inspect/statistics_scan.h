#pragma once

#include <tfkeep/statistics.h>

#include <vector>

#include "base/tensor/shard_plan.h"
#include "base/tensor/tensor_scan.h"

namespace tfkeep::checkpoints {

/// A scan that fills `results` for `tensors`. Those of strings are read, and stay empty.
TensorScan statistics_scan(const TensorSource& source, const TensorGroup& tensors,
                           std::vector<Statistics>& results);

}  // namespace tfkeep::checkpoints
