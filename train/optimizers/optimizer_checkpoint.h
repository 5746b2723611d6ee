#pragma once

// An Optimizer in an object-based checkpoint.

#include <tfkeep/checkpoint.h>
#include <tfkeep/loss_scale.h>
#include <tfkeep/optimizer_settings.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep::train {

/// All that an optimizer saves. The tensors share their memory with it.
struct OptimizerState {
  /// One kind of slot, for each weight.
  struct List {
    std::string_view name;
    std::vector<Tensor> slots;
  };

  OptimizerKind kind;
  /// What Keras's `name` was, if the program gave one.
  std::string name;
  Tensor iterations;
  /// Absent under a schedule.
  std::optional<Tensor> learning_rate;
  std::optional<LossScale> loss_scale;
  std::vector<Tensor> weights;
  std::vector<std::optional<Tensor>> masters;
  std::vector<List> lists;
};

/// Keras keeps slots in their weights' dtype. Where that has 16 bits, tfkeep saves their float32
/// originals too, in the list of this name: "_master_momentums" for "_momentums".
std::string master_list(std::string_view list);
inline constexpr std::string_view master_weights_edge = "_master_weights";
/// Where Keras 3's LossScaleOptimizer has the optimizer that it wraps.
inline constexpr std::string_view inner_optimizer_edge = "inner_optimizer";

void track_optimizer(Trackable& parent, const std::string& name, OptimizerState state);

/// Pairs `state` with what any version of Keras 2, Keras 3 or tfkeep has stored. `weights` are the
/// nodes of its weights.
RestorePlan plan_restore(const OptimizerState& state, const std::vector<const Trackable*>& weights,
                         const StoredObject& stored);

}  // namespace tfkeep::train
