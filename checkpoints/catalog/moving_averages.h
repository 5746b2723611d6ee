#pragma once

#include <tfkeep/tensor_catalog.h>

#include <map>

namespace tfkeep::checkpoints {

/// From each weight that has a moving average to the tensor that holds it.
/// `ema_name` is that of a tf.train.ExponentialMovingAverage.
/// Throws InvalidArgument if one cannot be paired for certain.
std::map<const TensorInfo*, const TensorInfo*> moving_averages(const TensorSource& source,
                                                               const TensorCatalog& catalog,
                                                               std::string_view ema_name);

}  // namespace tfkeep::checkpoints
