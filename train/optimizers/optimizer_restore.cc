#include <fmt/core.h>
#include <tfkeep/cast.h>
#include <tfkeep/gpu.h>

#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "checkpoints/catalog/graph_walks.h"
#include "kernels/cuda/cuda.h"
#include "train/optimizers/optimizer_checkpoint.h"
#include "train/optimizers/optimizer_class.h"
#include "train/optimizers/training_state.h"

namespace tfkeep::train {
namespace {

using Node = ObjectGraph::Node;

/// A tensor of the optimizer's, and where its values come from.
struct Load {
  const TensorInfo* stored;
  Tensor target;
};

void run_loads(const TensorSource& source, const std::vector<Load>& loads) {
  std::vector<TensorSource::Target> direct;
  for (const auto& [stored, target] : loads) {
    if (!target.device().is_cpu()) {
      kernels::cuda::wait_for_all_streams(target.device());
      copy_into(cast(source.read(stored->name), target.dtype()), target);
    } else if (stored->dtype != target.dtype()) {
      cast_into(source.read(stored->name), target);
    } else {
      direct.push_back({stored->name, target});
    }
  }
  source.read_into(direct);
}

bool keep_the_same_state(OptimizerKind first, OptimizerKind second) {
  const auto without_decay = [](OptimizerKind kind) {
    return kind == OptimizerKind::AdamW ? OptimizerKind::Adam : kind;
  };
  return without_decay(first) == without_decay(second);
}

class Planner {
 public:
  Planner(const OptimizerState& state, const std::vector<const Trackable*>& weights,
          const StoredObject& stored)
      : state_(state),
        weights_(weights),
        stored_(stored),
        outer_(stored.graph.nodes[stored.node]),
        inner_(stored.graph.nodes[outer_.child(inner_optimizer_edge).value_or(stored.node)]),
        is_keras2_(!inner_.child(trained_weights_edge)) {}

  RestorePlan plan() && {
    if (const auto fault = foreign_class()) return {.mismatched = {*fault}};
    pair_scalars();
    for (const OptimizerState::List& list : state_.lists) pair_slots(list);
    const std::vector<std::size_t> fresh_masters = pair_masters();
    report_other_state();
    plan_.fill = [&source = stored_.source, loads = std::move(loads_), fresh_masters,
                  &state = state_] {
      run_loads(source, loads);
      for (const std::size_t index : fresh_masters)
        copy_into(converted_copy(state.weights[index], DType::Float32), *state.masters[index]);
    };
    return std::move(plan_);
  }

 private:
  using Items = std::map<std::string, std::size_t, std::less<>>;

  [[nodiscard]] Items items_of(const Node& parent, std::string_view list) const {
    Items items;
    if (const auto node = parent.child(list)) {
      for (const ObjectGraph::Edge& edge : stored_.graph.nodes[*node].children)
        items.emplace(edge.name, edge.node);
    }
    return items;
  }

  static std::optional<std::size_t> item(const Items& items, std::string_view name) {
    const auto found = items.find(name);
    return found == items.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] const ObjectGraph::Attribute* value_of(std::optional<std::size_t> node) const {
    if (!node || stored_.graph.nodes[*node].attributes.empty()) return nullptr;
    return stored_.graph.nodes[*node].attributes.data();
  }

  /// The variable's tensor, or null. It then counts as restored.
  const TensorInfo* take(std::optional<std::size_t> node) {
    const ObjectGraph::Attribute* value = value_of(node);
    const TensorInfo* tensor = value != nullptr ? stored_.source.find(value->key) : nullptr;
    if (tensor != nullptr) plan_.used.push_back(tensor);
    return tensor;
  }

  /// Keras picks a slot's dtype by its weight's, and a scalar's by its settings.
  void load(const TensorInfo* stored, const Tensor& target, std::string_view name) {
    if (stored == nullptr) return plan_.missing.push_back(fmt::format("{}/{}", stored_.path, name));
    if (stored->shape == target.shape() && dtype_kind(stored->dtype) == dtype_kind(target.dtype()))
      return loads_.push_back({stored, target});
    plan_.mismatched.push_back(fmt::format("{} is {} {} in the checkpoint but {} {} in the program",
                                           quote(stored->name), dtype_name(stored->dtype),
                                           stored->shape.to_string(), dtype_name(target.dtype()),
                                           target.shape().to_string()));
  }

  [[nodiscard]] std::optional<std::string> foreign_class() const {
    const std::string name = recorded_name(stored_.graph, inner_);
    if (name.empty() || name == state_.name) return std::nullopt;
    const std::optional<OptimizerKind> kind = recorded_kind(name);
    // Without slots, there is nothing that an unknown class could mean differently.
    if (kind ? keep_the_same_state(*kind, state_.kind) : state_.lists.empty()) return std::nullopt;
    const std::string_view ours = optimizer_name(state_.kind);
    if (kind) {
      return fmt::format("{} is {} in the checkpoint but {} in the program", stored_.path,
                         optimizer_name(*kind), ours);
    }
    return fmt::format(
        "{} was saved by an optimizer named {} (if that was {}, give this one the same name)",
        stored_.path, quote(name), ours);
  }

  void pair_scalars() {
    load(take(inner_.child("_iterations")), state_.iterations, "_iterations");
    if (state_.learning_rate)
      load(take(inner_.child("_learning_rate")), *state_.learning_rate, "_learning_rate");
    take(inner_.child("_current_learning_rate"));  // Keras 2 saves its schedule's last value.
    if (&outer_ != &inner_) {
      for (const char* unused_by_keras : {"_iterations", "_learning_rate"})
        take(outer_.child(unused_by_keras));
    }
    if (!state_.loss_scale) return;

    // Keras 2 and tfkeep 0.2 have the scale in a child, and Keras 3 in the wrapper.
    const Items child = items_of(outer_, "loss_scale");
    const NamedTensors ours = state_.loss_scale->state();
    if (const TensorInfo* skipped = take(item(child, "skipped_steps")))
      load(skipped, ours.at("skipped_steps"), "loss_scale/skipped_steps");
    if (!state_.loss_scale->is_dynamic()) return;
    for (const auto& [name, in_wrapper] :
         {std::pair("current_loss_scale", "dynamic_scale"), {"good_steps", "step_counter"}}) {
      load(take(child.contains(name) ? item(child, name) : outer_.child(in_wrapper)), ours.at(name),
           in_wrapper);
    }
  }

  /// Keras 2 does not list its weights, but ends the name of each slot with its weight's.
  [[nodiscard]] bool is_another_weights(std::optional<std::size_t> slot, std::size_t index) const {
    if (!is_keras2_ || value_of(slot) == nullptr) return false;
    const ObjectGraph::Attribute* weight = value_of(stored_.partner_of(*weights_[index]));
    return weight != nullptr &&
           !value_of(slot)->variable_name.ends_with("/" + weight->variable_name);
  }

  void pair_slots(const OptimizerState::List& list) {
    const Items slots = items_of(inner_, list.name);
    const Items originals = items_of(inner_, master_list(list.name));
    for (std::size_t index = 0; index < list.slots.size(); ++index) {
      const std::string place = std::to_string(index);
      const TensorInfo* slot = take(item(slots, place));
      const TensorInfo* original = take(item(originals, place));
      if (slot != nullptr && is_another_weights(item(slots, place), index)) {
        plan_.mismatched.push_back(
            fmt::format("{} belongs to another weight than the optimizer's weight {}",
                        quote(slot->name), index));
      } else {
        load(original != nullptr ? original : slot, list.slots[index],
             fmt::format("{}/{}", list.name, place));
      }
    }
  }

  /// Returns the masters that the checkpoint lacks, which start from their restored weights.
  std::vector<std::size_t> pair_masters() {
    const Items masters = items_of(inner_, master_weights_edge);
    std::vector<std::size_t> absent;
    for (std::size_t index = 0; index < state_.masters.size(); ++index) {
      if (!state_.masters[index]) continue;
      const TensorInfo* master = take(item(masters, std::to_string(index)));
      if (master != nullptr) {
        load(master, *state_.masters[index], master_weights_edge);
      } else {
        absent.push_back(index);
      }
    }
    return absent;
  }

  /// Slots that this optimizer has no place for mean other settings, other weights or another
  /// class.
  void report_other_state() {
    std::set<std::string_view> may_be_left{"_variables", trained_weights_edge, "_learning_rate",
                                           "loss_scale", master_weights_edge};
    // Keras 2's SGD has them even without momentum.
    if (is_keras2_ && state_.kind == OptimizerKind::SGD && state_.lists.empty())
      may_be_left.insert("momentums");
    std::vector<bool> is_weight(stored_.graph.nodes.size());
    for (const auto& [place, node] : items_of(inner_, trained_weights_edge)) is_weight[node] = true;
    const std::set<const TensorInfo*> used(plan_.used.begin(), plan_.used.end());
    for (const ObjectGraph::Edge& edge : inner_.children) {
      if (may_be_left.contains(edge.name)) continue;
      const std::vector<bool> below = checkpoints::reachable(stored_.graph, {edge.node}, is_weight);
      for (std::size_t node = 0; node < below.size(); ++node) {
        const ObjectGraph::Attribute* value = below[node] ? value_of(node) : nullptr;
        if (value == nullptr || used.contains(stored_.source.find(value->key))) continue;
        plan_.mismatched.push_back(fmt::format(
            "{}/{} holds state that {} with these settings and weights has no place for",
            stored_.path, edge.name, optimizer_name(state_.kind)));
        break;
      }
    }
  }

  const OptimizerState& state_;
  const std::vector<const Trackable*>& weights_;
  const StoredObject& stored_;
  /// The same node, unless a LossScaleOptimizer wraps the optimizer.
  const Node& outer_;
  const Node& inner_;
  bool is_keras2_;
  RestorePlan plan_;
  std::vector<Load> loads_;
};

}  // namespace

RestorePlan plan_restore(const OptimizerState& state, const std::vector<const Trackable*>& weights,
                         const StoredObject& stored) {
  return Planner(state, weights, stored).plan();
}

}  // namespace tfkeep::train
