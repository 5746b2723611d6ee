#pragma once

// What torch.save was given: its tensors by name, and the rest in outline.

#include <optional>
#include <string>
#include <vector>

#include "formats/torch/pickled_tensor.h"

namespace tfkeep::formats {

inline constexpr std::size_t deepest_torch_nesting = 500;

struct TorchContents {
  struct Named {
    /// The keys from the root, joined with dots. A module's are those of its state_dict().
    std::string name;
    std::optional<Role> role;
    PickledTensor tensor;
  };
  /// In byte order of the names, which are distinct.
  std::vector<Named> tensors;
  std::vector<TensorSource::OtherValue> other_values;
  std::optional<std::int64_t> step;
  std::optional<std::int64_t> epoch;
};

/// Throws Corrupt or Unsupported, without a location.
TorchContents contents_of(const Pickle& pickle);

}  // namespace tfkeep::formats
