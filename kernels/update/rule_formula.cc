#include "kernels/update/rule_formula.h"

#include <algorithm>
#include <cmath>

namespace tfkeep {
using namespace kernels;

namespace {

template <class T>
struct Derivation {
  using Formula = formulas::Formula<T>;
  bool round_first;

  [[nodiscard]] double given(double value) const { return round_first ? T(value) : value; }
  [[nodiscard]] formulas::Mean<T> mean(double decay) const { return mean_with<T>(given(decay)); }
  static formulas::Root<T> root(double epsilon, rules::Epsilon place) {
    if (place == rules::Epsilon::InsideRoot) return {.inside = T(epsilon), .outside = 0};
    return {.inside = 0, .outside = T(epsilon)};
  }
  static formulas::ProximalDescent<T> proximal(const auto& rule) {
    return {.rate = T(rule.learning_rate), .l1 = T(std::max(rule.l1, 0.0)), .l2 = T(rule.l2)};
  }
  [[nodiscard]] Formula by_sign(const auto& rule, auto factor) const {
    return formulas::Sign<T>{.agreeing_rate = T(rule.learning_rate * factor(rule.sign_decay)),
                             .neutral_rate = T(rule.learning_rate * factor(0)),
                             .opposed_rate = T(rule.learning_rate * factor(-rule.sign_decay)),
                             .first = mean(rule.beta)};
  }

  Formula operator()(const rules::GradientDescent& rule) const {
    return formulas::Descent<T>{.rate = T(rule.learning_rate)};
  }
  Formula operator()(const rules::ProximalGradientDescent& rule) const { return proximal(rule); }
  Formula operator()(const rules::Momentum& rule) const {
    return formulas::Momentum<T>{.momentum = T(rule.momentum),
                                 .gather_rate = 1,
                                 .use_rate = T(-rule.learning_rate),
                                 .nesterov = rule.nesterov};
  }
  Formula operator()(const rules::KerasMomentum& rule) const {
    return formulas::Momentum<T>{.momentum = T(rule.momentum),
                                 .gather_rate = T(-rule.learning_rate),
                                 .use_rate = 1,
                                 .nesterov = rule.nesterov};
  }
  Formula operator()(const rules::Adagrad& rule) const {
    return formulas::Adagrad<T>{.rate = T(rule.learning_rate),
                                .root = root(rule.epsilon, rule.epsilon_place),
                                .update_slots = rule.update_slots};
  }
  Formula operator()(const rules::ProximalAdagrad& rule) const {
    return formulas::ProximalAdagrad<T>{.descent = proximal(rule)};
  }
  Formula operator()(const rules::AdagradDA& rule) const {
    const auto step = static_cast<double>(rule.global_step);
    return formulas::DualAveraging<T>{.rate = T(rule.learning_rate),
                                      .threshold = T(step * std::max(rule.l1, 0.0)),
                                      .damping = T(rule.l2 * step * rule.learning_rate)};
  }
  Formula operator()(const rules::Adadelta& rule) const {
    return formulas::Adadelta<T>{
        .rate = T(rule.learning_rate), .epsilon = T(rule.epsilon), .mean = mean(rule.rho)};
  }
  Formula operator()(const rules::RMSProp& rule) const {
    return formulas::RMSProp<T>{.rate = T(rule.learning_rate),
                                .momentum = T(rule.momentum.value_or(0)),
                                .mean = mean(rule.rho),
                                .root = root(rule.epsilon, rule.epsilon_place),
                                .centered = rule.centered,
                                .has_velocity = rule.momentum.has_value()};
  }
  Formula operator()(const rules::Adam& rule) const {
    const double correction =
        std::sqrt(1 - given(rule.beta2_power)) / (1 - given(rule.beta1_power));
    return formulas::Adam<T>{.rate = T(rule.learning_rate * correction),
                             .first = mean(rule.beta1),
                             .second = mean(rule.beta2),
                             .root = root(rule.epsilon, rule.epsilon_place),
                             .nesterov = rule.nesterov,
                             .amsgrad = rule.amsgrad};
  }
  Formula operator()(const rules::AdaMax& rule) const {
    return formulas::AdaMax<T>{.rate = T(rule.learning_rate / (1 - given(rule.beta1_power))),
                               .peak_decay = T(rule.beta2),
                               .epsilon = T(rule.epsilon),
                               .first = mean(rule.beta1)};
  }
  Formula operator()(const rules::Ftrl& rule) const {
    const double factor = rule.multiply_linear_by_lr ? rule.learning_rate : 1;
    const double power_factor = rule.multiply_linear_by_lr ? 1 : 1 / rule.learning_rate;
    const double beta = rule.beta != 0 ? rule.beta * power_factor : 0;
    return formulas::Ftrl<T>{.exponent = T(-rule.learning_rate_power),
                             .grad_factor = T(factor),
                             .power_factor = T(power_factor),
                             .threshold = T(rule.l1 * factor),
                             .damping = T(2 * rule.l2 * factor + beta),
                             .shrinkage = T(2 * rule.l2_shrinkage),
                             .keep_nan = rule.keep_nan};
  }
  Formula operator()(const rules::AddSign& rule) const {
    return by_sign(rule, [&](double sign) { return rule.alpha + sign; });
  }
  Formula operator()(const rules::PowerSign& rule) const {
    return by_sign(rule, [&](double sign) { return std::exp(rule.logbase * sign); });
  }
};

struct Names {
  std::string_view rule;
  std::array<std::string_view, 3> slots;
};

// In the order of the variant Rule.
constexpr Names names[] = {
    {"GradientDescent", {}},
    {"ProximalGradientDescent", {}},
    {"Momentum", {"accum"}},
    {"KerasMomentum", {"accum"}},
    {"Adagrad", {"accum"}},
    {"ProximalAdagrad", {"accum"}},
    {"AdagradDA", {"gradient_accumulator", "gradient_squared_accumulator"}},
    {"Adadelta", {"accum", "accum_update"}},
    {"RMSProp", {"mg", "ms", "mom"}},
    {"Adam", {"m", "v", "vhat"}},
    {"AdaMax", {"m", "v"}},
    {"Ftrl", {"accum", "linear"}},
    {"AddSign", {"m"}},
    {"PowerSign", {"m"}},
};
static_assert(std::size(names) == std::variant_size_v<Rule>);

}  // namespace

std::string_view rule_name(const Rule& rule) { return names[rule.index()].rule; }

std::array<std::string_view, 3> kernels::slot_places(const Rule& rule) {
  std::array<std::string_view, 3> places = names[rule.index()].slots;
  if (const auto* rms = std::get_if<rules::RMSProp>(&rule)) {
    if (!rms->centered) places[0] = {};
    if (!rms->momentum) places[2] = {};
  }
  if (const auto* adam = std::get_if<rules::Adam>(&rule); adam && !adam->amsgrad) places[2] = {};
  return places;
}

std::vector<std::string_view> slot_names(const Rule& rule) {
  std::vector<std::string_view> used;
  for (const std::string_view name : slot_places(rule)) {
    if (!name.empty()) used.push_back(name);
  }
  return used;
}

template <class T>
formulas::Formula<T> kernels::formula_of(const Rule& rule, bool round_first) {
  return std::visit(Derivation<T>{round_first}, rule);
}

template formulas::Formula<float> kernels::formula_of(const Rule&, bool);
template formulas::Formula<double> kernels::formula_of(const Rule&, bool);

}  // namespace tfkeep
