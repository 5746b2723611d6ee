#include <tfkeep/optimizer_settings.h>

#include <tfkeep/checkpoint_apply.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/require.h"
#include "base/suggest.h"
#include "base/text.h"
#include "checkpoints/catalog/standard_names.h"

namespace tfkeep {
namespace {

constexpr std::string_view kind_names[] = {"SGD",     "Adam",     "AdamW",   "Adamax",
                                           "Adagrad", "Adadelta", "RMSprop", "Ftrl"};
constexpr std::string_view family_names[] = {"keras3", "keras2", "legacy", "tf1"};

}  // namespace

std::string_view optimizer_name(OptimizerKind kind) noexcept {
  return kind_names[static_cast<int>(kind)];
}

std::optional<OptimizerKind> optimizer_named(std::string_view name) {
  // Keras 3 calls its instances "adam_w" and "rm_sprop".
  std::string letters(checkpoints::without_number(name));
  std::erase(letters, '_');
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (std::size_t kind = 0; kind < std::size(kind_names); ++kind) {
    if (std::ranges::equal(letters, kind_names[kind], {}, lower, lower))
      return static_cast<OptimizerKind>(kind);
  }
  return std::nullopt;
}

std::string_view family_name(OptimizerFamily family) noexcept {
  return family_names[static_cast<int>(family)];
}

std::optional<OptimizerFamily> family_named(std::string_view name) noexcept {
  const auto* found = std::ranges::find(family_names, name);
  if (found == std::end(family_names)) return std::nullopt;
  return static_cast<OptimizerFamily>(found - family_names);
}

std::span<const OptimizerSettings::Field> OptimizerSettings::fields() {
  using S = OptimizerSettings;
  static constexpr Field all[] = {
      {"learning_rate", &S::learning_rate},
      {"momentum", &S::momentum},
      {"nesterov", &S::nesterov, true},
      {"beta_1", &S::beta_1},
      {"beta_2", &S::beta_2},
      {"amsgrad", &S::amsgrad, true},
      {"rho", &S::rho},
      {"centered", &S::centered, true},
      {"epsilon", &S::epsilon},
      {"initial_accumulator_value", &S::initial_accumulator_value},
      {"learning_rate_power", &S::learning_rate_power},
      {"l1_regularization_strength", &S::l1_regularization_strength},
      {"l2_regularization_strength", &S::l2_regularization_strength},
      {"l2_shrinkage_regularization_strength", &S::l2_shrinkage_regularization_strength},
      {"beta", &S::beta},
      {"weight_decay", &S::weight_decay},
      {"clipnorm", &S::clipnorm},
      {"clipvalue", &S::clipvalue},
      {"global_clipnorm", &S::global_clipnorm},
      {"use_ema", &S::use_ema, true},
      {"ema_momentum", &S::ema_momentum},
      {"ema_overwrite_frequency", &S::ema_overwrite_frequency},
      {"loss_scale_factor", &S::loss_scale_factor},
      {"gradient_accumulation_steps", &S::gradient_accumulation_steps},
      {"decay", &S::decay}};
  return all;
}

void OptimizerSettings::set(std::string_view name, double value) {
  std::vector<std::string_view> names;
  for (const Field& field : fields()) {
    if (field.name == name) {
      this->*field.member = value;
      return;
    }
    names.push_back(field.name);
  }
  refuse("no optimizer has the setting " + quote(name), did_you_mean(name, names));
}

}  // namespace tfkeep
