#pragma once

#include <tfkeep/statistics.h>

#include <vector>

#include "base/tensor/shard_plan.h"
#include "base/tensor/tensor_scan.h"

namespace tfkeep::checkpoints {

/// Real or complex. Only these go into a norm over many tensors: a counter would swamp it.
inline bool holds_floats(const TensorInfo& tensor) {
  return dtype_kind(tensor.dtype) == DTypeKind::Float ||
         dtype_kind(tensor.dtype) == DTypeKind::Complex;
}

/// A scan that fills `results` for `tensors`. Those of strings are read, and stay empty.
TensorScan statistics_scan(const TensorSource& source, const TensorGroup& tensors,
                           std::vector<Statistics>& results);

/// Adds a tensor's failure to `damage`. Throws it if that is null, or the store itself is failing.
void collect_damage(std::vector<Damage>* damage, const std::string& tensor, const Error& error);

}  // namespace tfkeep::checkpoints
