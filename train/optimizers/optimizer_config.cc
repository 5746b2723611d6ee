#include <tfkeep/checkpoint_apply.h>

#include "base/require.h"
#include "base/text.h"
#include "train/json_document.h"
#include "train/optimizers/optimizer_class.h"

namespace tfkeep {
using namespace train;

namespace {

using Json = nlohmann::json;

std::string name_in(const Json& object, const char* key) {
  if (!object.contains(key) || !object[key].is_string()) return "";
  const std::string name = object[key];
  return name.substr(name.rfind('>') + 1);  // Keras 2 may write "Custom>Adam".
}

void read_into(OptimizerConfig& config, const Json& object, int depth) {
  constexpr int deepest = 8;
  if (!object.is_object() || depth > deepest) {
    refuse("the optimizer's config is not a JSON object",
           "write it with json.dumps(optimizer.get_config(), default=float)");
  }
  if (object.contains("config")) {
    const std::string name = name_in(object, "class_name");
    const std::optional<OptimizerKind> kind = optimizer_named(name);
    if (!kind && !name.empty() && !object["config"].contains("inner_optimizer"))
      refuse_class(name, "take this step in TensorFlow");
    read_into(config, object["config"], depth + 1);
    if (kind) config.kind = kind;
    return;
  }
  if (object.contains("inner_optimizer")) {
    if (object.contains("dynamic_growth_steps") &&
        object["dynamic_growth_steps"].is_number_integer())
      config.dynamic_growth_steps = object["dynamic_growth_steps"];
    return read_into(config, object["inner_optimizer"], depth + 1);
  }
  config.name = name_in(object, "name");
  config.kind = optimizer_named(config.name);
  for (const auto& [key, value] : object.items()) {
    const bool irrelevant = key == "name" || key == "jit_compile" || key == "is_legacy_optimizer" ||
                            (key == "adaptive_epsilon" && value == false);
    if (irrelevant || value.is_null() || (key == "learning_rate" && value.is_object())) continue;
    if (!value.is_number() && !value.is_boolean())
      refuse("the setting " + quote(key) + " is not a number");
    config.settings.set(key == "lr" ? "learning_rate" : key,
                        value.is_boolean() ? (value ? 1 : 0) : value.get<double>());
  }
}

}  // namespace

OptimizerConfig OptimizerConfig::parse(std::string_view json) {
  OptimizerConfig config;
  read_into(config, parse_document<Json>(json, "the optimizer's config"), 0);
  return config;
}

}  // namespace tfkeep
