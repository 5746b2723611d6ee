#pragma once

#include <tfkeep/tensor_catalog.h>

#include <map>

#include "train/apply/stored_optimizer.h"

namespace tfkeep::train {

/// From each weight to its gradient. Throws for a gradient that fits no weight.
std::map<const TensorInfo*, const TensorInfo*> pair_gradients(const TensorCatalog& catalog,
                                                              const StoredOptimizer& optimizer,
                                                              const TensorSource& gradients);

}  // namespace tfkeep::train
