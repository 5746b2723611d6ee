#include "train/optimizers/optimizer_checkpoint.h"

#include <tfkeep/cast.h>
#include <tfkeep/optimizers.h>

#include <utility>

#include "kernels/cuda/cuda.h"
#include "train/optimizers/optimizer_class.h"

namespace tfkeep::train {
namespace {

/// Adds a variable that is only saved: `original`, as it is then, rounded to `dtype`.
void add_rounded(Trackable& parent, const std::string& name, const Tensor& original, DType dtype) {
  const Tensor copy = Tensor::uninitialized(dtype, original.shape());
  const auto fetch = [=] {
    if (!original.device().is_cpu()) kernels::cuda::wait_for_all_streams(original.device());
    cast_into(to_device(original, Device::cpu()), copy);
  };
  parent.add_mirrored(name, copy, {.original = copy.address(), .fetch = fetch, .put = [] {}});
}

/// Returns the lists, by name.
std::map<std::string, Trackable*> add_lists(Trackable& node, const OptimizerState& state) {
  std::map<std::string, Trackable*> lists;
  const auto list = [&](std::string_view name) -> Trackable& {
    Trackable& child = node.child(std::string(name));
    lists.emplace(name, &child);
    return child;
  };
  list(class_edge).child(std::string(optimizer_name(state.kind)));
  for (std::size_t index = 0; index < state.weights.size(); ++index) {
    const std::string item = std::to_string(index);
    const DType dtype = state.weights[index].dtype();
    if (state.masters[index]) track_tensor(list(master_weights_edge), item, *state.masters[index]);
    for (const auto& [name, slots] : state.lists) {
      if (slots[index].dtype() == dtype) {
        track_tensor(list(name), item, slots[index]);
      } else {
        add_rounded(list(name), item, slots[index], dtype);
        track_tensor(list(master_list(name)), item, slots[index]);
      }
    }
  }
  return lists;
}

void add_counter_and_rate(Trackable& node, const OptimizerState& state) {
  node.add("_iterations", state.iterations);
  if (state.learning_rate) node.add("_learning_rate", *state.learning_rate);
}

}  // namespace

std::string master_list(std::string_view list) {
  return "_master_" + std::string(list.substr(list.starts_with('_') ? 1 : 0));
}

void track_optimizer(Trackable& parent, const std::string& name, OptimizerState state) {
  const auto present = parent.variables_by_address();
  Trackable& node = parent.child(name);
  add_counter_and_rate(node, state);
  const auto lists = add_lists(node, state);

  // Under a dynamic scale it is a LossScaleOptimizer, which ignores its own counter and rate. They
  // and the lists are there as well, so that a Keras optimizer without the wrapper resumes too.
  Trackable* inner = nullptr;
  if (state.loss_scale && state.loss_scale->is_dynamic()) {
    const NamedTensors scale = state.loss_scale->state();
    node.add("dynamic_scale", scale.at("current_loss_scale"));
    node.add("step_counter", scale.at("good_steps"));
    // The wrapper has a rate even under a schedule.
    if (!state.learning_rate) node.add("_learning_rate", Tensor::scalar(0.0F));
    inner = &node.child(std::string(inner_optimizer_edge));
    add_counter_and_rate(*inner, state);
    for (const auto& [list_name, list] : lists) inner->link(list_name, *list);
  }

  std::vector<const Trackable*> weights;
  for (const Tensor& weight : state.weights) {
    const std::string item = std::to_string(weights.size());
    Trackable& list = node.child(std::string(trained_weights_edge));
    const auto found = present.find(weight.address());
    Trackable& variable =
        found != present.end() ? *found->second : track_tensor(list, item, weight);
    if (found != present.end()) list.link(item, variable);
    if (inner != nullptr) inner->child(std::string(trained_weights_edge)).link(item, variable);
    weights.push_back(&variable);
  }
  node.restore_with(
      [state = std::move(state), weights = std::move(weights)](const StoredObject& stored) {
        return plan_restore(state, weights, stored);
      });
}

}  // namespace tfkeep::train
