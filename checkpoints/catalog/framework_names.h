#pragma once

// What the names in Keras's and PyTorch's files say. They say it after a conversion too.

#include <tfkeep/tensor_catalog.h>

#include <optional>
#include <string>

namespace tfkeep::checkpoints {

/// Nullopt unless `tensor` is named as these frameworks name what is not a weight.
std::optional<Role> framework_role(const TensorSource& source, const TensorInfo& tensor);

/// Whether `tensor` is where one of their optimizers counts its steps.
bool is_framework_counter(const TensorSource& source, const TensorInfo& tensor);

/// "head/vars/0" for "layers/dense_1/vars/0", if a person named that layer "head"; otherwise empty.
std::string name_by_layers(const TensorSource& source, const TensorInfo& tensor);

}  // namespace tfkeep::checkpoints
