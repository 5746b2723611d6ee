#pragma once

// The update rules, as plain hyperparameters; <tfkeep/update.h> applies them. In the formulas w is
// the weight, g its gradient and η the learning rate. Slots are listed in the order that an Update
// takes them, which is that of TensorFlow's ops.

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

namespace tfkeep {
namespace rules {

/// Whether a rule divides by √(v + ε) or by √v + ε.
enum class Epsilon { InsideRoot, OutsideRoot };

/// w -= η g.
struct GradientDescent {
  double learning_rate = 0.01;
};

/// A descent step, shrunk towards 0 by η l1 and divided by 1 + η l2. A negative l1 acts as 0.
struct ProximalGradientDescent {
  double learning_rate = 0.01;
  double l1 = 0;
  double l2 = 0;
};

/// Slot a = momentum a + g; w -= η a.
struct Momentum {
  double learning_rate = 0.01;
  double momentum = 0.9;
  bool nesterov = false;
};

/// Slot a = momentum a - η g; w += a.
struct KerasMomentum {
  double learning_rate = 0.01;
  double momentum = 0.9;
  bool nesterov = false;
};

/// Slot a += g²; w -= η g / (√a + ε). The op Adagrad has ε = 0; Keras has ε inside the root.
struct Adagrad {
  double learning_rate = 0.001;
  double epsilon = 0;
  Epsilon epsilon_place = Epsilon::OutsideRoot;
  bool update_slots = true;
};

/// Slot a += g²; then ProximalGradientDescent at the rate η / √a.
struct ProximalAdagrad {
  double learning_rate = 0.001;
  double l1 = 0;
  double l2 = 0;
};

/// Dual averaging. Slots: the sum of g, the sum of g². The old weight is ignored.
struct AdagradDA {
  double learning_rate = 0.001;
  double l1 = 0;
  double l2 = 0;
  std::int64_t global_step = 1;
};

/// Slots: the mean of g², the mean of the squared steps.
struct Adadelta {
  double learning_rate = 0.001;
  double rho = 0.95;
  double epsilon = 1e-7;
};

/// Slots: the mean of g if `centered`, the mean of g², and the velocity if `momentum` is set, even
/// to 0.
struct RMSProp {
  double learning_rate = 0.001;
  double rho = 0.9;
  std::optional<double> momentum;
  double epsilon = 1e-7;
  Epsilon epsilon_place = Epsilon::InsideRoot;
  bool centered = false;
};

/// Slots: the mean of g, the mean of g², and with `amsgrad` the greatest such mean so far.
struct Adam {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  /// The betas to the power of this step's number, counted from 1. 0 leaves out bias correction.
  double beta1_power = 0;
  double beta2_power = 0;
  double epsilon = 1e-7;
  Epsilon epsilon_place = Epsilon::OutsideRoot;
  bool nesterov = false;
  bool amsgrad = false;
};

/// Slots: the mean of g, the decaying maximum of |g|.
struct AdaMax {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double beta1_power = 0;  ///< As in Adam.
  double epsilon = 1e-7;
};

/// Slots: the sum of g², the linear term. With `l2_shrinkage` it is the op FtrlV2.
struct Ftrl {
  double learning_rate = 0.001;
  double learning_rate_power = -0.5;
  double l1 = 0;
  double l2 = 0;
  double l2_shrinkage = 0;
  /// Adds beta / (2 η) to l2, as the optimizer classes do.
  double beta = 0;
  /// Stores η times the linear term.
  bool multiply_linear_by_lr = false;
  /// Where the new weight is undefined, the dense ops write 0; the sparse ones and Keras write NaN.
  bool keep_nan = false;
};

/// Slot m, the mean of g; w -= η (alpha + sign_decay sgn g sgn m) g.
struct AddSign {
  double learning_rate = 0.1;
  double alpha = 1;
  double sign_decay = 1;
  double beta = 0.9;
};

/// Slot m, the mean of g; w -= η exp(logbase sign_decay sgn g sgn m) g.
struct PowerSign {
  double learning_rate = 0.1;
  double logbase = 1;
  double sign_decay = 1;
  double beta = 0.9;
};

}  // namespace rules

using Rule = std::variant<rules::GradientDescent, rules::ProximalGradientDescent, rules::Momentum,
                          rules::KerasMomentum, rules::Adagrad, rules::ProximalAdagrad,
                          rules::AdagradDA, rules::Adadelta, rules::RMSProp, rules::Adam,
                          rules::AdaMax, rules::Ftrl, rules::AddSign, rules::PowerSign>;

/// The name of the rule's struct, such as "Adam".
std::string_view rule_name(const Rule& rule);

/// The slots that a rule takes, in order, named as in TensorFlow's ops: "m" and "v" for Adam.
std::vector<std::string_view> slot_names(const Rule& rule);

}  // namespace tfkeep
