#include "train/optimizers/optimizer_class.h"

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "checkpoints/catalog/graph_walks.h"
#include "checkpoints/catalog/standard_names.h"

namespace tfkeep::train {
namespace {

using Parts = std::vector<std::string>;

/// The variable's own name, split at each "/".
Parts name_of(const ObjectGraph& graph, std::optional<std::size_t> node) {
  if (!node || graph.nodes[*node].attributes.empty()) return {};
  return checkpoints::split_path(graph.nodes[*node].attributes[0].variable_name);
}

/// The name of a variable such as "training/Adam/iter" gives "Adam".
std::string innermost_scope(const Parts& name) {
  return name.size() < 2 ? "" : name[name.size() - 2];
}

/// Keras 2 names a slot [SCOPE/]SLOT/WEIGHT.
std::string scope_of_keras2_slot(const Parts& name) {
  constexpr std::string_view slots[] = {"accumulated_delta_var",
                                        "accumulated_grad",
                                        "accumulator",
                                        "average",
                                        "average_gradient",
                                        "linear",
                                        "m",
                                        "momentum",
                                        "u",
                                        "v",
                                        "velocity",
                                        "vhat"};
  if (name.empty()) return "";
  const auto slot = std::ranges::find_first_of(name, slots);
  if (slot == name.end()) return name[0];
  return slot == name.begin() ? "" : slot[-1];
}

}  // namespace

std::string recorded_name(const ObjectGraph& graph, const ObjectGraph::Node& optimizer) {
  if (const auto node = optimizer.child(class_edge); node && !graph.nodes[*node].children.empty())
    return graph.nodes[*node].children[0].name;

  if (const auto counter = optimizer.child("_iterations")) {
    if (optimizer.child(trained_weights_edge)) {
      const Parts name = name_of(graph, counter);
      return !name.empty() && name.back() == "iteration" ? innermost_scope(name) : "";
    }
    const std::vector<ObjectGraph::Edge> slots = checkpoints::listed_slots(graph, optimizer);
    return slots.empty() ? "" : scope_of_keras2_slot(name_of(graph, slots[0].node));
  }

  // A legacy optimizer's variable has no scope if the program read it before the first step.
  for (const char* scalar : {"decay", "iter"}) {
    const std::string scope = innermost_scope(name_of(graph, optimizer.child(scalar)));
    // What `ckpt apply` creates is named after its path.
    if (!scope.empty()) return scope == "optimizer" ? "" : scope;
  }
  if (optimizer.child("iter") || optimizer.slots.empty()) return "";
  // TensorFlow 1: WEIGHT/Adam_1.
  const Parts slot = name_of(graph, optimizer.slots[0].node);
  return slot.empty() || slot.back() == optimizer.slots[0].name ? "" : slot.back();
}

std::optional<OptimizerKind> recorded_kind(std::string_view name) {
  return checkpoints::without_number(name) == "Momentum" ? OptimizerKind::SGD
                                                         : optimizer_named(name);
}

void refuse_class(std::string_view name, const std::string& remedy) {
  throw Error(
      ErrorCode::Unsupported,
      fmt::format(
          "the optimizer {} is none of those whose arithmetic tfkeep has: SGD, Adam, AdamW, "
          "Adamax, Adagrad, Adadelta, RMSprop and Ftrl",
          quote(name)),
      remedy);
}

}  // namespace tfkeep::train
