#include "checkpoints/catalog/moving_averages.h"

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <string_view>

#include "base/text.h"
#include "checkpoints/catalog/graph_walks.h"
#include "checkpoints/catalog/standard_names.h"

namespace tfkeep::checkpoints {
namespace {

using Entry = TensorCatalog::Entry;

class Pairing {
 public:
  explicit Pairing(const TensorCatalog& catalog) {
    for (const Entry& entry : catalog.entries()) {
      if (entry.node) by_node_[*entry.node] = &entry;
      if (entry.role != Role::Optimizer) by_name_.emplace(name_of(entry), &entry);
    }
  }

  static std::string_view name_of(const Entry& entry) {
    return entry.node ? entry.readable_name : entry.tensor->name;
  }

  [[nodiscard]] const Entry* at(std::optional<std::size_t> node) const {
    const auto found = node ? by_node_.find(*node) : by_node_.end();
    return found == by_node_.end() ? nullptr : found->second;
  }

  /// Null if no weight has the name.
  [[nodiscard]] const Entry* named(std::string_view name, const Entry& average) const {
    if (by_name_.count(name) > 1) refuse(average, "several weights are called " + quote(name));
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  /// The weight of an average that was made inside a scope, which its name then starts with.
  [[nodiscard]] const Entry* named_in_scope(std::string_view name, const Entry& average) const {
    const Entry* found = nullptr;
    for (name = without_outer_scope(name); !name.empty(); name = without_outer_scope(name)) {
      const Entry* weight = named(name, average);
      if (weight == nullptr || weight->tensor->shape != average.tensor->shape) continue;
      if (found != nullptr) {
        refuse(average,
               fmt::format("it may be that of {} or of {}", quote(name_of(*found)), quote(name)));
      }
      found = weight;
    }
    return found;
  }

  void add(const Entry* weight, const Entry& average) {
    if (weight == nullptr) refuse(average, "its weight is not in the checkpoint");
    if (weight->tensor->shape != average.tensor->shape)
      refuse(average, "its weight has another shape");
    if (pairs.emplace(weight->tensor, average.tensor).first->second != average.tensor)
      refuse(average, "its weight has another average too");
  }

  std::map<const TensorInfo*, const TensorInfo*> pairs;

 private:
  [[noreturn]] static void refuse(const Entry& average, const std::string& reason) {
    throw Error(
        ErrorCode::InvalidArgument,
        fmt::format("cannot use the moving average {}: {}", quote(average.tensor->name), reason),
        "apply the averages in the program that saved them");
  }

  std::map<std::size_t, const Entry*> by_node_;
  std::multimap<std::string_view, const Entry*> by_name_;
};

void pair_within_optimizer(const TensorSource& source, const ObjectGraph& graph,
                           const ObjectGraph::Node& optimizer, Pairing& pairing) {
  for (const ObjectGraph::Slot& slot : optimizer.slots) {
    const Entry* average = pairing.at(slot.node);
    if (slot.name == "average" && average != nullptr)
      pairing.add(pairing.at(slot.variable), *average);
  }
  const auto averages = optimizer.child(moving_averages_edge);
  if (!averages) return;
  const auto weights = optimizer.child(trained_weights_edge);
  const Entry* steps = pairing.at(optimizer.child("_iterations"));
  if (weights && steps != nullptr &&
      cast(source.read(steps->tensor->name), DType::Int64).values<std::int64_t>()[0] == 0) {
    throw Error(ErrorCode::InvalidArgument,
                "the moving averages are still 0, as the optimizer has taken no step",
                "leave --use-ema out");
  }
  std::map<std::string_view, const Entry*> trained;
  for (const ObjectGraph::Edge& item : graph.nodes[weights.value_or(0)].children)
    trained[item.name] = pairing.at(item.node);
  for (const ObjectGraph::Edge& item : graph.nodes[*averages].children) {
    const Entry* average = pairing.at(item.node);
    if (average == nullptr) continue;
    if (weights) {
      pairing.add(trained[item.name], *average);
      continue;
    }
    // Keras 2 records only a name: [OPTIMIZER/]average/WEIGHT.
    constexpr std::string_view marker = "average/";
    const std::size_t at = average->readable_name.find(marker);
    pairing.add(at == std::string::npos
                    ? nullptr
                    : pairing.named(average->readable_name.substr(at + marker.size()), *average),
                *average);
  }
}

}  // namespace

std::map<const TensorInfo*, const TensorInfo*> moving_averages(const TensorSource& source,
                                                               const TensorCatalog& catalog,
                                                               std::string_view ema_name) {
  Pairing pairing(catalog);
  if (const auto& graph = catalog.graph()) {
    for (const ObjectGraph::Node& node : graph->nodes)
      pair_within_optimizer(source, *graph, node, pairing);
  }
  for (const Entry& entry : catalog.entries()) {
    const std::string_view name = Pairing::name_of(entry);
    const char separator = last_part(name) == ema_name ? '/' : '.';
    if (last_part(name, separator) != ema_name) continue;
    const std::string_view parent = scope_of(name, separator);
    // Without a weight it averages some other tensor, as batch normalization does.
    const Entry* weight = pairing.named(parent, entry);
    if (weight == nullptr) weight = pairing.named_in_scope(parent, entry);
    if (weight != nullptr) pairing.add(weight, entry);
  }
  return std::move(pairing.pairs);
}

}  // namespace tfkeep::checkpoints
