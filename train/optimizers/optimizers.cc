#include <tfkeep/optimizers.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "kernels/cuda/cuda.h"
#include "tensor_bundle/objects/guard.h"
#include "train/optimizers/optimizer_checkpoint.h"
#include "train/optimizers/recipe.h"
#include "train/optimizers/training_state.h"

namespace tfkeep {
using namespace train;

namespace {

double checked_rate(double rate) {
  require(std::isfinite(rate), "learning_rate must be finite");
  return rate;
}

void fill_with_zeros(const Tensor& tensor, const Stream& stream) {
  if (tensor.device().is_cpu()) {
    std::ranges::fill(tensor.mutable_bytes(), std::byte{0});
  } else {
    kernels::cuda::start_zeroing(tensor.device(), tensor.address(), tensor.byte_count(), stream);
  }
}

/// The names of all the lists of state that a recipe needs.
std::vector<std::string_view> lists_of(const Recipe& recipe) {
  std::vector<std::string_view> lists;
  for (const SlotKind& kind : recipe.all_slots()) lists.push_back(kind.list);
  return lists;
}

/// Tensors without elements may share an address with any other.
using Identity = std::pair<const void*, bool>;
Identity identity_of(const Tensor& weight) {
  return {weight.address(), weight.element_count() > 0};
}

}  // namespace

class Optimizer::Impl {
 public:
  Impl(OptimizerKind of_kind, const OptimizerSettings& settings, OptimizerOptions given)
      : kind(of_kind),
        recipe(kind, OptimizerFamily::Keras3, settings),
        options(std::move(given)),
        rate(Tensor::scalar(static_cast<float>(*recipe.settings().learning_rate))) {
    follow(std::exchange(options.schedule, {}));
  }

  using Schedule = std::function<double(std::int64_t)>;
  void follow(Schedule given) {
    schedule = given ? std::make_shared<const Schedule>(std::move(given)) : nullptr;
  }

  /// Calls action(the next step's rate) in a turn. The schedule runs outside that turn, because it
  /// is the program's own code, which may wait for a save that waits for this optimizer.
  template <class Action>
  auto with_next_rate(Action action) const {
    for (std::optional<Turn> turn(std::in_place, *gate);;) {
      const std::shared_ptr<const Schedule> followed = schedule;
      if (!followed) return action(rate.values<float>()[0]);
      const std::int64_t calls_before = calls();
      turn.reset();
      const double scheduled = checked_rate((*followed)(calls_before));
      turn.emplace(*gate);
      if (calls() == calls_before) return action(scheduled);
    }
  }

  [[nodiscard]] std::optional<std::size_t> place_of(const Tensor& weight) const {
    const auto found = places.find(identity_of(weight));
    if (found == places.end()) return std::nullopt;
    const Tensor& known = weights[found->second].weights;
    if (known.shape() != weight.shape() || known.dtype() != weight.dtype()) return std::nullopt;
    return found->second;
  }

  [[nodiscard]] std::size_t find(const Tensor& weight) const {
    const std::optional<std::size_t> place = place_of(weight);
    require(place.has_value(),
            "the optimizer was not built with this weight: call build() with all of them first");
    return *place;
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

  /// In the order of Recipe::all_slots().
  [[nodiscard]] std::vector<Tensor> all_slots(std::size_t place) const {
    std::vector<Tensor> slots = weights[place].slots;
    if (weights[place].average) slots.push_back(*weights[place].average);
    if (!accumulators.empty()) slots.push_back(accumulators[place]);
    return slots;
  }

  [[nodiscard]] std::int64_t& calls() const { return counter.mutable_values<std::int64_t>()[0]; }

  /// `stepped` has the place of each gradient's weight.
  StepResult step(const std::vector<Gradient>& gradients, const std::vector<std::size_t>& stepped,
                  double learning_rate) {
    require(gradients.size() == stepped.size(),
            fmt::format("{} for {}", counted(gradients.size(), "gradient"),
                        counted(stepped.size(), "weight")));
    std::vector<Update> updates;
    std::vector<std::size_t> moved;
    for (std::size_t index = 0; index < gradients.size(); ++index) {
      const auto& [values, indices] = gradients[index];
      if (!values && options.unconnected == UnconnectedGradients::None) continue;
      Update& update = updates.emplace_back(weights[stepped[index]]);
      const Tensor& weight = update.weights;
      update.gradient =
          values ? usable_gradient(*values, state_dtype(weight.dtype()))
                 : zeros_on(weight.device(), weight.dtype(), weight.shape(), options.stream);
      update.indices = indices;
      moved.push_back(stepped[index]);
    }
    require(!updates.empty(), "no weight has a gradient");

    const std::int64_t calls_per_step = recipe.calls_per_step();
    const std::int64_t steps = calls() / calls_per_step;
    const bool ends_step = (calls() + 1) % calls_per_step == 0;
    StepOptions step_options = options_after(steps);
    StepResult result;
    if (calls_per_step > 1) {
      result = accumulate(updates, moved, step_options);
      step_options.loss_scale = static_cast<double>(calls_per_step);
      step_options.skip_nonfinite = false;
    }
    if (result.applied && ends_step) {
      const bool in_double = std::ranges::all_of(
          updates, [](const Update& update) { return update.weights.dtype() == DType::Float64; });
      result = apply_updates(recipe.rule(steps, learning_rate, in_double), updates, step_options);
      for (const Tensor& accumulator : accumulators) fill_with_zeros(accumulator, options.stream);
    }
    if (options.loss_scale) options.loss_scale->update(result.applied);
    if (!result.applied) return result;

    if (!ends_step) moved.clear();
    if (step_options.average_decay) average_the_others(moved, *step_options.average_decay);
    if (recipe.overwrites_weights(steps)) {
      for (const Update& weight : weights) take_average(weight);
    }
    ++calls();
    return result;
  }

  void take_average(const Update& weight) const {
    if (weight.master) copy_into(*weight.average, *weight.master, options.stream);
    copy_average(weight, weight.weights);
  }

  void copy_average(const Update& weight, const Tensor& target) const {
    synchronize(weight.weights.device(), options.stream);
    copy_into(converted_copy(*weight.average, target.dtype()), target, options.stream);
  }

  const std::shared_ptr<Trackable::Guard> gate =
      std::make_shared<Trackable::Guard>("the optimizer");
  OptimizerKind kind;
  Recipe recipe;
  OptimizerOptions options;
  std::shared_ptr<const Schedule> schedule;  // In place of options.schedule.
  Tensor rate;
  Tensor counter = Tensor::scalar(std::int64_t{0});
  std::vector<Update> weights;       // Each with its state, and no gradient.
  std::vector<Tensor> accumulators;  // One for each weight, or none.
  std::map<Identity, std::size_t> places;
  std::vector<Tensor> excluded_before_build;

 private:
  [[nodiscard]] StepOptions options_after(std::int64_t steps) const {
    StepOptions step_options = recipe.step_options(steps);
    step_options.sparse = options.lazy ? SparseMode::Summed : SparseMode::Keras;
    step_options.refresh_masters = true;
    step_options.stream = options.stream;
    step_options.skip_nonfinite = options.loss_scale.has_value();
    if (options.loss_scale) step_options.loss_scale = options.loss_scale->value();
    return step_options;
  }

  /// Adds the unscaled gradients to their accumulators, which then take their place in `updates`.
  StepResult accumulate(std::vector<Update>& updates, const std::vector<std::size_t>& moved,
                        const StepOptions& step_options) const {
    std::vector<Update> sums;
    for (Update& update : updates) {
      const Tensor& accumulator = accumulators[moved[sums.size()]];
      sums.push_back({.weights = accumulator,
                      .gradient = std::exchange(update.gradient, accumulator),
                      .indices = std::exchange(update.indices, std::nullopt),
                      .name = update.name});
    }
    return apply_updates(add_gradient, sums,
                         {.loss_scale = step_options.loss_scale,
                          .skip_nonfinite = step_options.skip_nonfinite,
                          .stream = options.stream});
  }

  /// The step has moved the averages of the weights at the places `moved`.
  void average_the_others(const std::vector<std::size_t>& moved, double decay) const {
    std::vector<bool> has_moved(weights.size());
    for (const std::size_t place : moved) has_moved[place] = true;
    std::vector<Update> others;
    std::vector<Tensor> averages;
    std::vector<Tensor> values;
    for (std::size_t place = 0; place < weights.size(); ++place) {
      if (has_moved[place]) continue;
      const Update& weight = others.emplace_back(weights[place]);
      averages.push_back(*weight.average);
      values.push_back(weight.master.value_or(weight.weights));
    }
    if (others.empty()) return;
    refresh_masters(others, options.stream);
    update_moving_averages(averages, values, decay, options.stream);
  }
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

bool Optimizer::built() const {
  const Turn turn(*impl_->gate);
  return !impl_->weights.empty();
}

void Optimizer::build(const std::vector<Tensor>& weights) {
  const Turn turn(*impl_->gate);
  if (built()) {
    const auto is_same = [&](const Tensor& given, const Update& known) {
      const auto place = impl_->place_of(given);
      return place && &impl_->weights[*place] == &known;
    };
    return require(std::ranges::equal(weights, impl_->weights, is_same),
                   "the optimizer has been built already, with other weights");
  }
  require(!impl_->options.lazy || impl_->recipe.calls_per_step() == 1,
          "gradient_accumulation_steps makes every gradient dense, so it cannot be lazy");
  for (const Tensor& weight : weights) synchronize(weight.device(), impl_->options.stream);
  std::vector<Update> state;
  std::vector<Tensor> accumulators;
  std::map<Identity, std::size_t> places;
  for (const Tensor& weight : weights) {
    require(places.emplace(identity_of(weight), state.size()).second,
            "the optimizer was given one weight twice");
    state.push_back(impl_->with_state(weight));
    state.back().name = fmt::format("weight {}", state.size() - 1);
    if (impl_->recipe.calls_per_step() > 1)
      accumulators.push_back(
          filled(state_dtype(weight.dtype()), weight.shape(), 0, weight.device()));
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
  impl_->accumulators = std::move(accumulators);
  impl_->places = std::move(places);
}

void Optimizer::exclude_from_weight_decay(const Tensor& weight) {
  const Turn turn(*impl_->gate);
  if (!built()) return impl_->excluded_before_build.push_back(weight);
  impl_->weights[impl_->find(weight)].decays = false;
}

StepResult Optimizer::apply_gradients(const std::vector<Gradient>& gradients) {
  return impl_->with_next_rate([&](double rate) {
    std::vector<std::size_t> stepped(impl_->weights.size());
    std::iota(stepped.begin(), stepped.end(), 0);
    return impl_->step(gradients, stepped, rate);
  });
}

StepResult Optimizer::apply_gradients(const std::vector<Gradient>& gradients,
                                      const std::vector<Tensor>& weights) {
  return impl_->with_next_rate([&](double rate) {
    if (impl_->weights.empty()) build(weights);
    std::vector<std::size_t> stepped;
    stepped.reserve(weights.size());
    for (const Tensor& weight : weights) stepped.push_back(impl_->find(weight));
    return impl_->step(gradients, stepped, rate);
  });
}

void Optimizer::finalize_variable_values() {
  const Turn turn(*impl_->gate);
  std::vector<Tensor> weights;
  weights.reserve(impl_->weights.size());
  for (const Update& weight : impl_->weights) weights.push_back(weight.weights);
  finalize_variable_values(weights);
}

void Optimizer::finalize_variable_values(const std::vector<Tensor>& targets) {
  const Turn turn(*impl_->gate);
  // Before the first call the averages are still 0.
  if (!impl_->recipe.uses_average() || impl_->calls() == 0) return;
  const std::vector<Update>& weights = impl_->weights;
  for (std::size_t index = 0; index < targets.size(); ++index) {
    require(impl_->place_of(targets[index]) ||
                (targets.size() == weights.size() && targets[index].writable() &&
                 targets[index].shape() == weights[index].weights.shape()),
            "the averages go to the optimizer's weights, or to a tensor shaped like each of them");
  }
  for (std::size_t index = 0; index < targets.size(); ++index) {
    const std::optional<std::size_t> place = impl_->place_of(targets[index]);
    if (place) {
      impl_->take_average(weights[*place]);
    } else {
      impl_->copy_average(weights[index], targets[index]);
    }
  }
}

void Optimizer::track(Trackable& checkpoint, const std::string& name) const {
  const Turn turn(*impl_->gate);
  require(built(), "build() the optimizer before adding it to a checkpoint");
  OptimizerState state{.kind = impl_->kind,
                       .name = impl_->options.name,
                       .iterations = impl_->counter,
                       .loss_scale = impl_->options.loss_scale};
  if (!impl_->schedule) state.learning_rate = impl_->rate;
  for (const std::string_view list : lists_of(impl_->recipe)) state.lists.push_back({list});
  for (std::size_t place = 0; place < impl_->weights.size(); ++place) {
    state.weights.push_back(impl_->weights[place].weights);
    state.masters.push_back(impl_->weights[place].master);
    auto list = state.lists.begin();
    for (Tensor& slot : impl_->all_slots(place)) (list++)->slots.push_back(std::move(slot));
  }
  track_optimizer(checkpoint, name, std::move(state));
  checkpoint.child(name).guard_with(impl_->gate);
}

std::int64_t Optimizer::iterations() const {
  const Turn turn(*impl_->gate);
  return impl_->calls() / impl_->recipe.calls_per_step();
}

double Optimizer::learning_rate() const {
  return impl_->with_next_rate([](double rate) { return rate; });
}

void Optimizer::set_learning_rate(double rate) {
  const Turn turn(*impl_->gate);
  require(!impl_->schedule, "the learning rate follows a schedule");
  impl_->rate.mutable_values<float>()[0] = static_cast<float>(checked_rate(rate));
}

void Optimizer::set_schedule(std::function<double(std::int64_t)> schedule) {
  const Turn turn(*impl_->gate);
  impl_->follow(std::move(schedule));
}

const LossScale* Optimizer::loss_scale() const noexcept {
  return impl_->options.loss_scale ? &*impl_->options.loss_scale : nullptr;
}

OptimizerSettings Optimizer::settings() const {
  const Turn turn(*impl_->gate);
  return impl_->recipe.settings();
}

void Optimizer::set_settings(const OptimizerSettings& settings) {
  const Turn turn(*impl_->gate);
  const Recipe recipe(impl_->kind, OptimizerFamily::Keras3, settings);
  require(!built() || lists_of(recipe) == lists_of(impl_->recipe),
          "these settings need other slots than the optimizer was built with");
  impl_->recipe = recipe;
}

NamedTensors Optimizer::slots(const Tensor& weight) const {
  const Turn turn(*impl_->gate);
  const std::size_t place = impl_->find(weight);
  const std::vector<Tensor> tensors = impl_->all_slots(place);
  NamedTensors slots;
  for (const SlotKind& kind : impl_->recipe.all_slots())
    slots.emplace(kind.name, tensors[slots.size()]);
  if (const Update& state = impl_->weights[place]; state.master) {
    refresh_masters({&state, 1}, impl_->options.stream);
    slots["master"] = *state.master;
  }
  return slots;
}

std::vector<Tensor> Optimizer::variables() const {
  const Turn turn(*impl_->gate);
  std::vector<Tensor> variables;
  if (const LossScale* scale = loss_scale(); scale != nullptr && scale->is_dynamic()) {
    // A LossScaleOptimizer starts with a counter and a rate that it never uses.
    variables = {Tensor::scalar(std::int64_t{0}), Tensor::scalar(0.0F),
                 scale->state().at("good_steps"), scale->state().at("current_loss_scale")};
  }
  variables.push_back(impl_->counter);
  if (!impl_->schedule) variables.push_back(impl_->rate);
  for (const std::vector<std::size_t>& group : impl_->recipe.creation_order()) {
    for (std::size_t place = 0; place < impl_->weights.size(); ++place) {
      const std::vector<Tensor> slots = impl_->all_slots(place);
      for (const std::size_t slot : group) variables.push_back(slots[slot]);
    }
  }
  return variables;
}

Trackable& track_tensor(Trackable& parent, const std::string& name, const Tensor& tensor,
                        std::string own_name) {
  if (tensor.device().is_cpu()) return parent.add(name, tensor, std::move(own_name));
  const Tensor copy = Tensor::uninitialized(tensor.dtype(), tensor.shape());
  // A step may still be running on a borrowed stream.
  const auto copier = [device = tensor.device()](const Tensor& from, const Tensor& to) {
    return [=] {
      kernels::cuda::wait_for_all_streams(device);
      copy_into(from, to);
    };
  };
  return parent.add_mirrored(name, copy,
                             {tensor.address(), copier(tensor, copy), copier(copy, tensor)},
                             std::move(own_name));
}

}  // namespace tfkeep
