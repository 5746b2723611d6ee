#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace tfkeep {

enum class OptimizerKind { SGD, Adam, AdamW, Adamax, Adagrad, Adadelta, RMSprop, Ftrl };

/// The name of Keras's class.
std::string_view optimizer_name(OptimizerKind kind) noexcept;
/// In any case of letters, and with any ending such as "_1".
std::optional<OptimizerKind> optimizer_named(std::string_view name);

/// Keras's keywords. What is absent has Keras's default for the optimizer; one that the optimizer
/// does not have is an error. A flag is 1 or 0, so true and false will do.
struct OptimizerSettings {
  std::optional<double> learning_rate;
  std::optional<double> momentum;  ///< SGD, RMSprop
  std::optional<double> nesterov;  ///< SGD; a flag
  std::optional<double> beta_1;    ///< Adam, AdamW, Adamax
  std::optional<double> beta_2;
  std::optional<double> amsgrad;   ///< Adam, AdamW; a flag
  std::optional<double> rho;       ///< Adadelta, RMSprop
  std::optional<double> centered;  ///< RMSprop; a flag
  std::optional<double> epsilon;
  std::optional<double> initial_accumulator_value;  ///< Adagrad, Ftrl
  std::optional<double> learning_rate_power;        ///< Ftrl, as are the next four
  std::optional<double> l1_regularization_strength;
  std::optional<double> l2_regularization_strength;
  std::optional<double> l2_shrinkage_regularization_strength;
  std::optional<double> beta;

  std::optional<double> weight_decay;
  /// At most one of these three. 0 turns clipping off.
  std::optional<double> clipnorm;
  std::optional<double> clipvalue;
  std::optional<double> global_clipnorm;
  std::optional<double> use_ema;  ///< A flag
  std::optional<double> ema_momentum;
  std::optional<double> ema_overwrite_frequency;
  /// Gradients are divided by this.
  std::optional<double> loss_scale_factor;
  /// Takes one step for this many calls, with the mean of their gradients.
  std::optional<double> gradient_accumulation_steps;
  /// Keras 2's legacy optimizers divide the rate by 1 + decay * step. Keras 3 ignores it.
  std::optional<double> decay;

  struct Field {
    std::string_view name;
    std::optional<double> OptimizerSettings::* member;
    bool is_flag = false;
  };
  static std::span<const Field> fields();
  /// Throws InvalidArgument, with suggestions, for an unknown name.
  void set(std::string_view name, double value);
};

}  // namespace tfkeep
