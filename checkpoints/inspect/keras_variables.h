#pragma once

#include <tfkeep/tensor_catalog.h>

#include <map>
#include <string_view>

namespace tfkeep::checkpoints {

using VariableNames = std::map<const TensorInfo*, std::string_view>;

/// A Keras file names its layers and only numbers their variables. The model's export names the
/// variables, and lists them in the same order. This gives the `file`'s tensors the names that they
/// have in the `exported` model, wherever just one of its layers fits.
VariableNames keras_variable_names(const TensorCatalog& file, const TensorCatalog& exported);

}  // namespace tfkeep::checkpoints
