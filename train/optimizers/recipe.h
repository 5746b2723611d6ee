#pragma once

#include <tfkeep/checkpoint_apply.h>
#include <tfkeep/update.h>

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace tfkeep::train {

/// The rule that adds a gradient to its accumulator.
inline constexpr rules::GradientDescent add_gradient{.learning_rate = -1};

/// One kind of slot, with what each family calls it.
struct SlotKind {
  std::string_view list;      ///< Keras 2 and 3: the optimizer's list of them.
  std::string_view name;      ///< Legacy Keras.
  std::string_view tf1_name;  ///< TensorFlow 1, in an object graph.
  std::string tf1_suffix;     ///< TensorFlow 1, after the weight's name.
  double initial = 0;
  /// Whether its new value depends only on its old one and the gradient.
  bool stands_alone = true;
};

/// An optimizer class of one family, in terms of the update rules.
class Recipe {
 public:
  /// Fills in the defaults. Throws InvalidArgument for a setting that is foreign or out of range.
  Recipe(OptimizerKind kind, OptimizerFamily family, const OptimizerSettings& settings);

  /// The settings that this optimizer has; a value is absent where the default is "off".
  using Defaults = std::map<std::string_view, std::optional<double>>;
  static Defaults defaults(OptimizerKind kind, OptimizerFamily family);

  [[nodiscard]] const OptimizerSettings& settings() const noexcept { return settings_; }
  [[nodiscard]] bool uses_average() const noexcept { return settings_.use_ema.value_or(0) != 0; }
  /// In the rule's order.
  [[nodiscard]] std::vector<SlotKind> slots() const;
  /// Those, then the average and the accumulator if it has them.
  [[nodiscard]] std::vector<SlotKind> all_slots() const;
  /// Places in all_slots(). Keras 3 creates one group for every weight before the next group.
  [[nodiscard]] std::vector<std::vector<std::size_t>> creation_order() const;
  static SlotKind average_slot();
  /// The sum of the gradients since the last step, if calls_per_step() is above 1.
  static SlotKind accumulator_slot();
  /// Keras's counter counts the calls. The `steps` below are that count divided by this.
  [[nodiscard]] std::int64_t calls_per_step() const;

  /// For the step after `steps` finished ones. Keras raises the betas to their powers in the
  /// weights' own precision.
  [[nodiscard]] Rule rule(std::int64_t steps, double learning_rate, bool in_double) const;
  [[nodiscard]] StepOptions step_options(std::int64_t steps) const;
  /// Whether that step ends by replacing the weights with their averages.
  [[nodiscard]] bool overwrites_weights(std::int64_t steps) const;

 private:
  [[nodiscard]] bool has_momentum_slot() const;

  OptimizerKind kind_;
  OptimizerFamily family_;
  OptimizerSettings settings_;
};

}  // namespace tfkeep::train
