#pragma once

// What TensorFlow 1 and early Keras call things in name-based checkpoints.

#include <tfkeep/tensor_catalog.h>

#include <string_view>

namespace tfkeep {

inline constexpr std::string_view moving_average_suffix = "/ExponentialMovingAverage";

/// "Adam_1" is another "Adam".
std::string_view without_number(std::string_view name);

bool is_optimizer_class(std::string_view name);

/// Whether a tensor is bookkeeping whatever the graph says.
bool is_bookkeeping(const TensorInfo& tensor);

/// Whether `tensor` is named as an optimizer's slot, counter or hyperparameter.
bool is_named_as_optimizer_state(const TensorSource& source, const TensorInfo& tensor);

/// Whether a tensor of an optimizer is a slot by its name, as WEIGHT/Adam and Adam/WEIGHT/m are.
bool is_named_after_a_weight(const TensorSource& source, std::string_view name);

}  // namespace tfkeep
