#pragma once

#include <tfkeep/tensor_source.h>

#include <memory>
#include <vector>

namespace tfkeep::checkpoints {

/// The tensors of several shards as one checkpoint, which goes by `path`. Throws
/// Corrupt if two have a tensor of one name.
std::unique_ptr<TensorSource> join(const std::filesystem::path& path,
                                   std::vector<std::unique_ptr<TensorSource>> shards);

struct JoinedPart {
  std::string prefix;  ///< For each of its tensors' names.
  std::shared_ptr<const TensorSource> source;
};

std::unique_ptr<TensorSource> join(TensorSource::Origin origin, std::vector<JoinedPart> parts);

}  // namespace tfkeep::checkpoints
