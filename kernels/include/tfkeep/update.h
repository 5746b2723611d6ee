#pragma once

#include <tfkeep/gpu.h>
#include <tfkeep/rules.h>
#include <tfkeep/tensor.h>

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tfkeep {

/// One variable's part in a step. Float64 weights take float64 for everything. Otherwise each
/// tensor is float32, float16 or bfloat16, in any mix: the step computes in float32 and rounds
/// once, as it stores.
struct Update {
  Tensor weights;
  /// Shaped like the weights, in the order of slot_names().
  std::vector<Tensor> slots;
  /// Shaped like the weights; with `indices`, one row for each index.
  Tensor gradient;
  /// Makes the gradient sparse: an int32 or int64 vector of rows of the weights. It may lie on the
  /// CPU even if the rest does not, which spares a transfer.
  std::optional<Tensor> indices;
  /// The float32 original of 16-bit weights. The rule works on it, and `weights` get its rounding.
  std::optional<Tensor> master;
  /// Follows the new weights, in every row; needs StepOptions::average_decay.
  std::optional<Tensor> average;
  /// False exempts this variable from weight decay.
  bool decays = true;
  /// For a variable that is stepped in pieces: the norm of its whole gradient, before unscaling.
  std::optional<double> known_norm;
  /// For error messages.
  std::string name;
};

struct Bounds {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

/// What a sparse gradient means.
enum class SparseMode {
  InOrder,  ///< Each entry is a step on its row, so a repeated row takes several, as in the ops.
  Summed,   ///< Entries are first summed by row. Other rows and their slots stay as they are.
  AllRows,  ///< Summed; the other rows take a step with zeros.
  /// As Keras 3 steps: like AllRows, but norms and clipping see the entries before they are summed.
  /// So do the rule's squares and magnitudes, except under `clip_global_norm`.
  Keras,
};

/// What happens around the rule, in the order of these fields.
struct StepOptions {
  SparseMode sparse = SparseMode::InOrder;
  /// Gradients are divided by this.
  double loss_scale = 1;
  /// Writes nothing if the norm of a gradient is not finite, as when it holds a NaN or infinity.
  bool skip_nonfinite = false;
  /// Scales each gradient down to this Euclidean norm.
  std::optional<double> clip_norm;
  /// Or all of them by one factor, down to this joint norm. A norm that is not finite makes NaNs.
  std::optional<double> clip_global_norm;
  /// For a step taken in pieces: the joint norm of all its gradients, before unscaling.
  std::optional<double> known_global_norm;
  std::optional<Bounds> clip_value;
  /// Decoupled: w -= w * weight_decay * learning rate, wherever the rule is about to apply.
  double weight_decay = 0;
  bool decay_times_learning_rate = true;
  /// TensorFlow's ops hold hyperparameters in the variable's type, and so take 1 - beta from a
  /// rounded beta. Keras 3 subtracts in double, as happens without this.
  bool round_hyperparameters = false;
  /// Applies after the rule.
  std::optional<Bounds> clip_weights;
  /// average -= (average - w) * (1 - average_decay).
  std::optional<double> average_decay;

  /// Does the work of refresh_masters() first, within the same pass, wherever a master is read.
  bool refresh_masters = false;
  Stream stream;
};

struct StepResult {
  /// False if `skip_nonfinite` took effect.
  bool applied = true;
  /// Of the unscaled gradients, before clipping. Set if an option needed it.
  std::optional<double> global_norm;
};

/// One optimizer step, in place, as one parallel job on the device that holds the tensors. It makes
/// one pass over memory, after one over the gradients if an option needs their norms. The result
/// does not depend on the thread count or the instruction set. On a GPU it returns once the work is
/// queued.
///
/// Everything is checked first: after InvalidArgument nothing has been written. No tensor that is
/// written may overlap another of the step.
StepResult apply_updates(const Rule& rule, std::span<const Update> updates,
                         const StepOptions& options = {});

inline StepResult apply_update(const Rule& rule, const Update& update,
                               const StepOptions& options = {}) {
  return apply_updates(rule, {&update, 1}, options);
}

/// averages[i] -= (averages[i] - values[i]) * (1 - decay), with the dtypes of an Update.
void update_moving_averages(std::span<const Tensor> averages, std::span<const Tensor> values,
                            double decay, const Stream& stream = {});

/// Makes writes to 16-bit weights count: each element that is not the rounding of its master
/// replaces that. Uses only the updates' `weights` and `master`.
void refresh_masters(std::span<const Update> updates, const Stream& stream = {});

/// The sum of the squares of each float tensor, in double, on the one device that holds them.
std::vector<double> squared_norms(std::span<const Tensor> tensors, const Stream& stream = {});

}  // namespace tfkeep
