#pragma once

#include <tfkeep/tensor_source.h>

#include <filesystem>
#include <vector>

namespace tfkeep::checkpoints {

/// A source that is computed from others as it is read.
class ComputedSource : public TensorSource {
 public:
  struct Input {
    const TensorSource* source;
    /// Whether some of its tensors are dropped, rounded or blended with others.
    bool loses_values;
  };
  [[nodiscard]] virtual std::vector<Input> inputs() const = 0;
};

/// Throws InvalidArgument if saving `source` as `output` would replace a checkpoint that it is made
/// from, and lose some of that one's values.
void require_no_input_lost(const TensorSource& source, const std::filesystem::path& output);

}  // namespace tfkeep::checkpoints
