#include "train/optimizers/recipe.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/require.h"
#include "checkpoints/catalog/graph_walks.h"

namespace tfkeep::train {
namespace {

using enum OptimizerKind;
using enum OptimizerFamily;

Recipe::Defaults own_defaults(OptimizerKind kind, bool tf1) {
  const double tf1_epsilon = kind == RMSprop ? 1e-10 : 1e-8;
  const double epsilon = tf1 ? tf1_epsilon : 1e-7;
  switch (kind) {
    case SGD:
      return {{"momentum", 0}, {"nesterov", 0}};
    case Adam:
    case AdamW:
      return {{"beta_1", 0.9}, {"beta_2", 0.999}, {"epsilon", epsilon}, {"amsgrad", 0}};
    case Adamax:
      return {{"beta_1", 0.9}, {"beta_2", 0.999}, {"epsilon", epsilon}};
    case Adagrad:
      return {{"initial_accumulator_value", 0.1}, {"epsilon", tf1 ? 0 : epsilon}};
    case Adadelta:
      return {{"rho", 0.95}, {"epsilon", epsilon}};
    case RMSprop:
      return {{"rho", 0.9}, {"momentum", 0}, {"epsilon", epsilon}, {"centered", 0}};
    default:
      return {{"learning_rate_power", -0.5},
              {"initial_accumulator_value", 0.1},
              {"l1_regularization_strength", 0},
              {"l2_regularization_strength", 0},
              {"l2_shrinkage_regularization_strength", 0},
              {"beta", 0}};
  }
}

/// Only Keras's own limits: it takes a negative rate or beta, which some methods use.
void check_range(std::string_view name, double value) {
  const auto must_be = [&](bool holds, const char* rule) {
    if (!holds) refuse(fmt::format("{} must be {}, not {}", name, rule, value));
  };
  const bool is_count = value >= 0 && value < 1e18 && value == std::trunc(value);
  if (name == "rho" || name.ends_with("momentum")) must_be(value >= 0 && value <= 1, "from 0 to 1");
  if (name == "ema_overwrite_frequency") must_be(is_count, "a whole number");
  if (name == "gradient_accumulation_steps")
    must_be(is_count && value != 1, "a whole number, 2 or more");
  const bool may_be_infinite = name.find("clip") != std::string_view::npos;
  must_be(may_be_infinite ? !std::isnan(value) : std::isfinite(value), "finite");
  if (name == "learning_rate_power") must_be(value <= 0, "0 or less");
  if (name == "loss_scale_factor") must_be(value > 0, "positive");
  if (name == "initial_accumulator_value" || name.ends_with("_strength"))
    must_be(value >= 0, "0 or more");
}

void check_clipping(const OptimizerSettings& settings, OptimizerFamily family) {
  // Keras 2 takes a clipvalue beside a norm, and then ignores it.
  const std::array limits{settings.clipnorm, settings.global_clipnorm,
                          family == Keras2 ? std::nullopt : settings.clipvalue};
  require(std::ranges::count_if(limits, [](auto limit) { return limit.has_value(); }) <= 1,
          "give at most one of clipnorm, clipvalue and global_clipnorm");
}

void set_clipping(StepOptions& options, const OptimizerSettings& settings, OptimizerFamily family) {
  const auto in_effect = [](std::optional<double> limit) {
    return limit > 0 && std::isfinite(*limit) ? limit : std::nullopt;
  };
  options.clip_norm = in_effect(settings.clipnorm);
  options.clip_global_norm = in_effect(settings.global_clipnorm);
  if (in_effect(settings.clipvalue) && !options.clip_norm && !options.clip_global_norm)
    options.clip_value = Bounds{-*settings.clipvalue, *settings.clipvalue};
  // Only the legacy classes take a limit of 0 at its word.
  if (family == Keras2Legacy &&
      (settings.clipnorm == 0 || settings.global_clipnorm == 0 || settings.clipvalue == 0))
    options.clip_value = Bounds{0, 0};
}

}  // namespace

Recipe::Defaults Recipe::defaults(OptimizerKind kind, OptimizerFamily family) {
  Defaults all = own_defaults(kind, family == TensorFlow1);
  all["learning_rate"] = kind == SGD ? 0.01 : 0.001;
  all["weight_decay"] = kind == AdamW ? std::optional(0.004) : std::nullopt;
  for (const char* name :
       {"clipnorm", "clipvalue", "global_clipnorm", "use_ema", "ema_momentum",
        "ema_overwrite_frequency", "loss_scale_factor", "gradient_accumulation_steps", "decay"})
    all[name] = std::nullopt;
  return all;
}

Recipe::Recipe(OptimizerKind kind, OptimizerFamily family, const OptimizerSettings& settings)
    : kind_(kind), family_(family), settings_(settings) {
  const Defaults known = defaults(kind, family);
  for (const OptimizerSettings::Field& field : OptimizerSettings::fields()) {
    std::optional<double>& value = settings_.*field.member;
    const auto found = known.find(field.name);
    if (found == known.end() && value)
      refuse(fmt::format("{} has no setting {}", optimizer_name(kind), field.name));
    if (value && (uses_average() || !field.name.starts_with("ema_")))
      check_range(field.name, *value);
    if (!value && found != known.end()) value = found->second;
  }
  if (uses_average() && !settings_.ema_momentum) settings_.ema_momentum = 0.99;
  check_clipping(settings_, family);
  if (family == Keras3) settings_.decay.reset();
  if (family != Keras2Legacy && settings_.decay.value_or(0) != 0) {
    refuse(fmt::format("the family {} has no setting decay", family_name(family)),
           kind == RMSprop && family == TensorFlow1 ? "give RMSProp's decay as rho"
                                                    : "give this step's learning rate instead");
  }
  if (family == TensorFlow1 && (kind == Adamax || settings_.amsgrad.value_or(0) != 0))
    refuse("TensorFlow 1 has neither Adamax nor AMSGrad", "choose another family (--family)");
}

bool Recipe::has_momentum_slot() const {
  return *settings_.momentum != 0 || (kind_ == SGD && family_ == Keras2) ||
         (kind_ == RMSprop && family_ == TensorFlow1);
}

SlotKind Recipe::average_slot() {
  return {.list = checkpoints::moving_averages_edge,
          .name = "average",
          .tf1_name = "average",
          .tf1_suffix = "ExponentialMovingAverage",
          .stands_alone = false};
}

SlotKind Recipe::accumulator_slot() { return {"_accumulated_gradients", "gradient_accumulator"}; }

std::int64_t Recipe::calls_per_step() const {
  return std::max<std::int64_t>(
      static_cast<std::int64_t>(settings_.gradient_accumulation_steps.value_or(1)), 1);
}

std::vector<SlotKind> Recipe::slots() const {
  const double accumulator = settings_.initial_accumulator_value.value_or(0);
  std::vector<SlotKind> slots;
  switch (kind_) {
    case SGD:
      if (has_momentum_slot()) slots = {{"momentums", "momentum", "momentum", "Momentum"}};
      break;
    case Adam:
    case AdamW:
      slots = {{"_momentums", "m", "m", "Adam"}, {"_velocities", "v", "v", "Adam_1"}};
      if (*settings_.amsgrad != 0) slots.push_back({"_velocity_hats", "vhat", "", "", 0, false});
      break;
    case Adamax:
      return {{"_m", "m"}, {"_u", "v"}};
    case Adagrad:
      return {{"_accumulators", "accumulator", "accumulator", "Adagrad", accumulator}};
    case Adadelta:
      return {{"_accumulated_grads", "accum_grad", "accum", "Adadelta"},
              {"_accumulated_delta_vars", "accum_var", "accum_update", "Adadelta_1", 0, false}};
    case RMSprop:
      if (*settings_.centered != 0)
        slots.push_back({"_average_gradients", "mg", "mg", "RMSProp_1"});
      slots.push_back({"_velocities", "rms", "rms", "RMSProp", family_ == TensorFlow1 ? 1.0 : 0.0});
      if (has_momentum_slot())
        slots.push_back({"_momentums", "momentum", "momentum",
                         fmt::format("RMSProp_{}", slots.size()), 0, false});
      break;
    case Ftrl:
      return {{"_accumulators", "accumulator", "accum", "Ftrl", accumulator},
              {"_linears", "linear", "linear", "Ftrl_1", 0, false}};
  }
  return slots;
}

std::vector<SlotKind> Recipe::all_slots() const {
  std::vector<SlotKind> all = slots();
  if (uses_average()) all.push_back(average_slot());
  if (calls_per_step() > 1) all.push_back(accumulator_slot());
  return all;
}

std::vector<std::vector<std::size_t>> Recipe::creation_order() const {
  const std::size_t own = slots().size();
  std::vector<std::vector<std::size_t>> groups;
  for (std::size_t place = own; place < all_slots().size(); ++place) groups.push_back({place});
  if (kind_ == RMSprop) {
    // The rule takes the centre first, and Keras creates it last.
    const std::size_t first = *settings_.centered != 0 ? 1 : 0;
    for (std::size_t count = 0; count < own; ++count) groups.push_back({(first + count) % own});
  } else if (own == 1) {
    groups.push_back({0});
  } else if (own > 1) {
    groups.push_back({0, 1});
    if (own == 3) groups.push_back({2});
  }
  return groups;
}

Rule Recipe::rule(std::int64_t steps, double learning_rate, bool in_double) const {
  using rules::Epsilon;
  const OptimizerSettings& s = settings_;
  const auto count = static_cast<double>(steps);
  const double rate = learning_rate / (1 + s.decay.value_or(0) * count);
  const auto power = [&](double beta) -> double {
    return in_double ? std::pow(beta, count + 1)
                     : std::pow(static_cast<float>(beta), static_cast<float>(count + 1));
  };
  const bool is_new_keras = family_ == Keras3 || family_ == Keras2;
  switch (kind_) {
    case SGD:
      if (!has_momentum_slot()) return rules::GradientDescent{rate};
      if (family_ == TensorFlow1) return rules::Momentum{rate, *s.momentum, *s.nesterov != 0};
      return rules::KerasMomentum{rate, *s.momentum, *s.nesterov != 0};
    case Adam:
    case AdamW:
      return rules::Adam{.learning_rate = rate,
                         .beta1 = *s.beta_1,
                         .beta2 = *s.beta_2,
                         .beta1_power = power(*s.beta_1),
                         .beta2_power = power(*s.beta_2),
                         .epsilon = *s.epsilon,
                         .amsgrad = *s.amsgrad != 0};
    case Adamax:
      return rules::AdaMax{rate, *s.beta_1, *s.beta_2, power(*s.beta_1), *s.epsilon};
    case Adagrad:
      return rules::Adagrad{rate, *s.epsilon,
                            is_new_keras ? Epsilon::InsideRoot : Epsilon::OutsideRoot};
    case Adadelta:
      return rules::Adadelta{rate, *s.rho, *s.epsilon};
    case RMSprop: {
      const bool outside = family_ == Keras2Legacy && !has_momentum_slot();
      return rules::RMSProp{rate,
                            *s.rho,
                            has_momentum_slot() ? s.momentum : std::nullopt,
                            *s.epsilon,
                            outside ? Epsilon::OutsideRoot : Epsilon::InsideRoot,
                            *s.centered != 0};
    }
    default:
      return rules::Ftrl{.learning_rate = rate,
                         .learning_rate_power = *s.learning_rate_power,
                         .l1 = *s.l1_regularization_strength,
                         .l2 = *s.l2_regularization_strength,
                         .l2_shrinkage = *s.l2_shrinkage_regularization_strength,
                         .beta = *s.beta,
                         .keep_nan = is_new_keras};
  }
}

StepOptions Recipe::step_options(std::int64_t steps) const {
  StepOptions options;
  options.loss_scale = settings_.loss_scale_factor.value_or(1);
  set_clipping(options, settings_, family_);
  options.weight_decay = settings_.weight_decay.value_or(0);
  options.round_hyperparameters = family_ == Keras2Legacy || family_ == TensorFlow1;
  // Keras 3 starts its averages at 0, and overwrites them in the first step.
  if (uses_average())
    options.average_decay = family_ == Keras3 && steps == 0 ? 0 : *settings_.ema_momentum;
  return options;
}

bool Recipe::overwrites_weights(std::int64_t steps) const {
  if (!uses_average()) return false;
  const auto frequency = static_cast<std::int64_t>(settings_.ema_overwrite_frequency.value_or(0));
  return frequency > 0 && (steps + 1) % frequency == 0;
}

}  // namespace tfkeep::train
