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

/// "head/vars/0" for "layers/dense_1/vars/0", if a person named that layer "head". In an older
/// .h5 file, the variable's own name. Otherwise empty.
std::string name_by_layers(const TensorSource& source, const TensorInfo& tensor);

/// Sets `is_quantized` of all variables of a Keras layer that has a matrix of bytes. Which of them
/// are scales is not stored.
void mark_quantized_layers(std::vector<TensorCatalog::Entry>& entries);

/// The tensor in `other` of the layer to which a person gave the same name, if any. Its key may
/// differ: Keras counts layers by class, so a new layer moves those after it.
const TensorInfo* same_layers_tensor(const TensorCatalog::Entry& entry, const TensorCatalog& other);

/// Throws InvalidArgument if pairing the tensors of the two by key would pair different layers.
void require_layers_in_place(const TensorSource& one, const TensorSource& other);

}  // namespace tfkeep::checkpoints
