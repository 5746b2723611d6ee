#pragma once

#include <tfkeep/tensor_source.h>
#include <tfkeep/update.h>

#include <memory>
#include <optional>
#include <vector>

#include "checkpoints/edit/derived_source.h"

namespace tfkeep::train {

using checkpoints::DerivedTensor;

/// One weight's part in a step.
struct WeightPlan {
  struct State {
    TensorInfo info;
    /// Null for a fresh slot, which starts at `initial`, or else as a copy of the weight.
    const TensorInfo* stored = nullptr;
    std::optional<double> initial;
    bool stands_alone = false;  ///< As in SlotKind.
    /// If this is a float32 original: its 16-bit rounding, which is written too.
    const TensorInfo* rounded = nullptr;
  };
  /// The weight, the rule's slots, and then the average if the step keeps one.
  std::vector<State> states;
  /// Null if only the average moves.
  const TensorInfo* gradient = nullptr;
  std::optional<double> gradient_norm;
  bool decays = true;

  [[nodiscard]] const TensorInfo& weight() const {
    return states[0].rounded != nullptr ? *states[0].rounded : *states[0].stored;
  }
};

/// One step.
struct StepPlan {
  std::shared_ptr<const TensorSource> checkpoint;
  std::shared_ptr<const TensorSource> gradients;
  Rule rule;
  StepOptions options;
  bool overwrites_weights = false;
  Device device;
  std::vector<WeightPlan> weights;
};

/// The tensors that the step changes or adds. A file holds them one after another, so each takes
/// the step again as it is read; that costs less than holding the others until their turn.
std::vector<DerivedTensor> stepped_tensors(const std::shared_ptr<const StepPlan>& step);

/// The tensor, with zeros for its values.
DerivedTensor zeroed(const TensorInfo& tensor);

}  // namespace tfkeep::train
