#pragma once

// The JSON file whose "weight_map" says which shard has each tensor. Hugging Face's keys are the
// tensors' names, and Keras's are those of their groups, which may span shards.

#include <tfkeep/tensor_source.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/paths.h"
#include "base/tensor/shard_plan.h"

namespace tfkeep::formats {

/// The names of the files that an index refers to, in order.
std::vector<std::string> shards_in_index(const Path& index);

using OpenShards = std::function<std::unique_ptr<TensorSource>(const std::vector<std::string>&)>;

/// Has `open` open the shards that an index lists. If some are missing but not all, it opens the
/// others, and sets `missing` to the error that names one.
std::unique_ptr<TensorSource> open_indexed_set(const Path& index, const OpenShards& open,
                                               std::optional<Error>& missing);

/// The index of shards with these names. A key that several have gets a list.
std::string index_text(const std::vector<TensorGroup>& groups,
                       const std::vector<std::string>& names,
                       const std::function<std::string(const std::string& tensor)>& key_of);

}  // namespace tfkeep::formats
