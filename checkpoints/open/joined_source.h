#pragma once

#include <tfkeep/tensor_source.h>

#include <memory>
#include <vector>

namespace tfkeep::checkpoints {

/// The tensors of several shards as one checkpoint, which goes by the name of the first. Throws
/// Corrupt if two have a tensor of one name.
std::shared_ptr<const TensorSource> join(std::vector<std::unique_ptr<TensorSource>> shards);

}  // namespace tfkeep::checkpoints
