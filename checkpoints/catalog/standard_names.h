#pragma once

// What a tensor's name, dtype and neighbours say about its role.

#include <tfkeep/tensor_catalog.h>

#include <string_view>
#include <vector>

namespace tfkeep::checkpoints {

inline constexpr std::string_view moving_average_suffix = "/ExponentialMovingAverage";

std::string_view last_part(std::string_view name, char separator = '/');
/// All before the last separator.
std::string_view scope_of(std::string_view name, char separator = '/');
/// "a/b/c" gives "b/c", and "c" gives "".
std::string_view without_outer_scope(std::string_view name, char separator = '/');
/// "Adam_1" is another "Adam".
std::string_view without_number(std::string_view name);

bool is_optimizer_class(std::string_view name);
/// Whether `tensor` is named as the counter that a Keras optimizer keeps in its scope.
bool is_keras_counter(const TensorInfo& tensor);

/// Whether a tensor is bookkeeping whatever the graph says.
bool is_bookkeeping(const TensorSource& source, const TensorInfo& tensor);

// `entries` has one entry for each of the source's tensors, in its order.

/// Sets `named_after`, and the role of the optimizers' state, in a checkpoint without a graph.
void mark_optimizer_state(const TensorSource& source, std::vector<TensorCatalog::Entry>& entries);

/// Throws InvalidArgument for a tensor that is named as a slot would be, but is not known to be
/// one, unless `filter` includes the part of its name that would be the slot's.
void require_known_role(const TensorCatalog::Entry& entry, const NameFilter& filter);

/// Sets `is_quantized` of each narrow weight that has a scale beside it, and of that scale.
void mark_quantized(std::vector<TensorCatalog::Entry>& entries);

}  // namespace tfkeep::checkpoints
