#include <tfkeep/optimizers.h>

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/text.h"
#include "kernels/cuda/cuda.h"
#include "train/graph_walks.h"
#include "train/recipe.h"
#include "train/training_state.h"

namespace tfkeep {
namespace {

void require(bool holds, const std::string& rule) {
  if (!holds) throw Error(ErrorCode::InvalidArgument, rule);
}

double checked_rate(double rate) {
  require(rate >= 0 && std::isfinite(rate), "learning_rate must be 0 or more");
  return rate;
}

/// Tensors without elements may share an address with any other.
using Identity = std::pair<const void*, bool>;
Identity identity_of(const Tensor& weight) {
  return {weight.address(), weight.element_count() > 0};
}

}  // namespace

class Optimizer::Impl {
 public:
  Impl(OptimizerKind kind, const OptimizerSettings& settings, OptimizerOptions given)
      : recipe(kind, OptimizerFamily::Keras3, settings),
        options(std::move(given)),
        rate(Tensor::scalar(static_cast<float>(*recipe.settings().learning_rate))) {}

  Update& find(const Tensor& weight) {
    const auto found = places.find(identity_of(weight));
    require(found != places.end() && weights[found->second].weights.shape() == weight.shape() &&
                weights[found->second].weights.dtype() == weight.dtype(),
            "the optimizer was not built with this weight: call build() with all of them first");
    return weights[found->second];
  }

  [[nodiscard]] Update with_state(const Tensor& weight) const {
    const DType dtype = state_dtype(weight.dtype());
    Update update{.weights = weight};
    for (const SlotKind& slot : recipe.slots())
      update.slots.push_back(filled(dtype, weight.shape(), slot.initial, weight.device()));
    if (recipe.uses_average()) update.average = filled(dtype, weight.shape(), 0, weight.device());
    if (dtype != weight.dtype() && options.master_weights.value_or(options.loss_scale.has_value()))
      update.master = converted_copy(weight, dtype);
    return update;
  }

  StepResult step(const std::vector<Gradient>& gradients, const std::vector<const Update*>& stepped,
                  double learning_rate) {
    require(gradients.size() == stepped.size(),
            fmt::format("{} for {}", counted(gradients.size(), "gradient"),
                        counted(stepped.size(), "weight")));
    std::vector<Update> updates;
    std::vector<bool> has_gradient(weights.size());
    for (std::size_t index = 0; index < gradients.size(); ++index) {
      const Tensor& weight = stepped[index]->weights;
      if (!gradients[index].values && options.unconnected == UnconnectedGradients::None) continue;
      Update& update = updates.emplace_back(*stepped[index]);
      update.gradient = gradients[index].values ? *gradients[index].values
                                                : zeros_on(weight.device(), weight.dtype(),
                                                           weight.shape(), options.stream);
      // NumPy's arithmetic drifts into float64, and Keras casts it back.
      if (update.gradient.dtype() == DType::Float64 && weight.dtype() != DType::Float64)
        update.gradient = converted_copy(update.gradient, DType::Float32);
      update.indices = gradients[index].indices;
      has_gradient[stepped[index] - weights.data()] = true;
    }
    require(!updates.empty(), "no weight has a gradient");
    if (!std::exchange(has_stepped_, true)) refresh_masters();

    std::int64_t& steps = iterations.mutable_values<std::int64_t>()[0];
    StepOptions step_options = recipe.step_options(steps);
    step_options.stream = options.stream;
    step_options.skip_nonfinite = options.loss_scale.has_value();
    if (options.loss_scale) step_options.loss_scale *= options.loss_scale->value();
    const bool in_double = std::ranges::all_of(
        updates, [](const Update& update) { return update.weights.dtype() == DType::Float64; });
    const StepResult result =
        apply_updates(recipe.rule(steps, learning_rate, in_double), updates, step_options);
    if (options.loss_scale) options.loss_scale->update(result.applied);
    if (!result.applied) return result;

    if (step_options.average_decay) average_the_others(has_gradient, *step_options.average_decay);
    if (recipe.overwrites_weights(steps++)) take_averages();
    return result;
  }

  void take_averages() const {
    for (const Update& weight : weights) {
      if (weight.master) copy_into(*weight.average, *weight.master, options.stream);
      synchronize(weight.weights.device(), options.stream);
      copy_into(converted_copy(*weight.average, weight.weights.dtype()), weight.weights,
                options.stream);
    }
  }

  Recipe recipe;
  OptimizerOptions options;
  Tensor rate;
  Tensor iterations = Tensor::scalar(std::int64_t{0});
  std::vector<Update> weights;  // Each with its state, and no gradient.
  std::map<Identity, std::size_t> places;
  std::vector<Tensor> excluded_before_build;

 private:
  /// Weights may have been loaded since build(), from a checkpoint that has no masters.
  void refresh_masters() const {
    for (const Update& weight : weights) {
      if (!weight.master) continue;
      synchronize(weight.weights.device(), options.stream);
      const Tensor loaded = to_device(weight.weights, Device::cpu());
      const Tensor rounded = cast(to_device(*weight.master, Device::cpu()), loaded.dtype());
      if (!std::ranges::equal(rounded.bytes(), loaded.bytes()))
        copy_into(converted_copy(weight.weights, weight.master->dtype()), *weight.master,
                  options.stream);
    }
  }

  void average_the_others(const std::vector<bool>& has_gradient, double decay) const {
    std::vector<Tensor> averages;
    std::vector<Tensor> values;
    for (std::size_t index = 0; index < weights.size(); ++index) {
      if (has_gradient[index]) continue;
      averages.push_back(*weights[index].average);
      values.push_back(weights[index].master.value_or(weights[index].weights));
    }
    if (!averages.empty()) update_moving_averages(averages, values, decay, options.stream);
  }

  bool has_stepped_ = false;
};

Gradient Gradient::sparse(Tensor rows, Tensor indices) {
  Gradient gradient(std::move(rows));
  gradient.indices = std::move(indices);
  return gradient;
}

Optimizer::Optimizer(OptimizerKind kind, const OptimizerSettings& settings,
                     OptimizerOptions options)
    : impl_(std::make_unique<Impl>(kind, settings, std::move(options))) {}

Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

bool Optimizer::built() const noexcept { return !impl_->weights.empty(); }

void Optimizer::build(const std::vector<Tensor>& weights) {
  require(!built(), "the optimizer has been built already");
  for (const Tensor& weight : weights) synchronize(weight.device(), impl_->options.stream);
  std::vector<Update> state;
  std::map<Identity, std::size_t> places;
  for (const Tensor& weight : weights) {
    require(places.emplace(identity_of(weight), state.size()).second,
            "the optimizer was given one weight twice");
    state.push_back(impl_->with_state(weight));
    state.back().name = fmt::format("weight {}", state.size() - 1);
  }
  for (const Tensor& weight : impl_->excluded_before_build) {
    const auto place = places.find(identity_of(weight));
    require(place != places.end(), "a weight that was excluded from decay is not among these");
    state[place->second].decays = false;
  }
  // The slots were filled on the default stream, which a borrowed one does not wait for.
  for (const Tensor& weight : weights) synchronize(weight.device());
  impl_->excluded_before_build.clear();
  impl_->weights = std::move(state);
  impl_->places = std::move(places);
}

void Optimizer::exclude_from_weight_decay(const Tensor& weight) {
  if (!built()) return impl_->excluded_before_build.push_back(weight);
  impl_->find(weight).decays = false;
}

StepResult Optimizer::apply_gradients(const std::vector<Gradient>& gradients) {
  std::vector<const Update*> stepped;
  stepped.reserve(impl_->weights.size());
  for (const Update& weight : impl_->weights) stepped.push_back(&weight);
  return impl_->step(gradients, stepped, learning_rate());
}

StepResult Optimizer::apply_gradients(const std::vector<Gradient>& gradients,
                                      const std::vector<Tensor>& weights) {
  if (!built()) build(weights);
  std::vector<const Update*> stepped;
  stepped.reserve(weights.size());
  for (const Tensor& weight : weights) stepped.push_back(&impl_->find(weight));
  return impl_->step(gradients, stepped, learning_rate());
}

void Optimizer::finalize_variable_values() {
  // Before the first step the averages are still 0.
  if (impl_->recipe.uses_average() && iterations() > 0) impl_->take_averages();
}

void Optimizer::track(Trackable& checkpoint, const std::string& name) const {
  require(built(), "build() the optimizer before adding it to a checkpoint");
  const auto present = checkpoint.variables_by_address();
  Trackable& node = checkpoint.child(name);
  node.add("_iterations", impl_->iterations);
  if (!impl_->options.schedule) node.add("_learning_rate", impl_->rate);
  if (impl_->options.loss_scale) impl_->options.loss_scale->track(node.child("loss_scale"));
  const std::vector<SlotKind> kinds = impl_->recipe.slots();
  for (std::size_t index = 0; index < impl_->weights.size(); ++index) {
    const Update& weight = impl_->weights[index];
    const std::string item = std::to_string(index);
    const auto add_to = [&](std::string_view list, const Tensor& tensor) {
      track_tensor(node.child(std::string(list)), item, tensor);
    };
    if (const auto found = present.find(weight.weights.address()); found != present.end()) {
      node.child(std::string(trained_weights_edge)).link(item, *found->second);
    } else {
      add_to(trained_weights_edge, weight.weights);
    }
    for (std::size_t slot = 0; slot < kinds.size(); ++slot)
      add_to(kinds[slot].list, weight.slots[slot]);
    if (weight.average) add_to(moving_averages_edge, *weight.average);
    if (weight.master) add_to("_master_weights", *weight.master);
  }
}

std::int64_t Optimizer::iterations() const { return impl_->iterations.values<std::int64_t>()[0]; }

double Optimizer::learning_rate() const {
  return impl_->options.schedule ? checked_rate(impl_->options.schedule(iterations()))
                                 : impl_->rate.values<float>()[0];
}

void Optimizer::set_learning_rate(double rate) {
  require(!impl_->options.schedule, "the learning rate follows a schedule");
  impl_->rate.mutable_values<float>()[0] = static_cast<float>(checked_rate(rate));
}

void Optimizer::set_schedule(std::function<double(std::int64_t)> schedule) {
  impl_->options.schedule = std::move(schedule);
}

const LossScale* Optimizer::loss_scale() const noexcept {
  return impl_->options.loss_scale ? &*impl_->options.loss_scale : nullptr;
}

const OptimizerSettings& Optimizer::settings() const noexcept { return impl_->recipe.settings(); }

NamedTensors Optimizer::slots(const Tensor& weight) const {
  const Update& state = impl_->find(weight);
  NamedTensors slots;
  for (const SlotKind& kind : impl_->recipe.slots())
    slots.emplace(kind.name, state.slots[slots.size()]);
  if (state.average) slots["average"] = *state.average;
  if (state.master) slots["master"] = *state.master;
  return slots;
}

Trackable& track_tensor(Trackable& parent, const std::string& name, const Tensor& tensor,
                        std::string own_name) {
  if (tensor.device().is_cpu()) return parent.add(name, tensor, std::move(own_name));
  const Tensor copy = Tensor::uninitialized(tensor.dtype(), tensor.shape());
  // A step may still be running on a borrowed stream.
  const auto copier = [device = tensor.device()](const Tensor& from, const Tensor& to) {
    return [=] {
      cuda::wait_for_all_streams(device);
      copy_into(from, to);
    };
  };
  return parent.add_mirrored(name, copy,
                             {tensor.address(), copier(tensor, copy), copier(copy, tensor)},
                             std::move(own_name));
}

}  // namespace tfkeep
