#include <tfkeep/checkpoint_apply.h>

#include <fmt/format.h>
#include <tfkeep/cast.h>
#include <tfkeep/checkpoint_analysis.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "train/apply/gradient_pairing.h"
#include "train/apply/optimizer_state_writer.h"
#include "train/apply/stepped_tensors.h"
#include "train/optimizers/optimizer_class.h"
#include "train/optimizers/recipe.h"

namespace tfkeep {
using namespace train;

namespace {

using Origin = Hyperparameter::Origin;

double value_of(const TensorSource& source, const TensorInfo& scalar) {
  return cast(source.read(scalar.name), DType::Float64).values<double>()[0];
}

bool has_slot(const StoredOptimizer& optimizer, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(optimizer.slots, [&](const auto& weight) {
    return std::ranges::any_of(names,
                               [&](std::string_view name) { return weight.second.contains(name); });
  });
}

/// A hyperparameter's variable, or a flag that the slots prove.
std::optional<double> stored_setting(const TensorSource& source, const StoredOptimizer& optimizer,
                                     std::string_view name) {
  if (const TensorInfo* scalar = optimizer.scalar(name)) return value_of(source, *scalar);
  const bool proved =
      (name == "amsgrad" && has_slot(optimizer, {"_velocity_hats", "vhat"})) ||
      (name == "centered" && has_slot(optimizer, {"_average_gradients", "mg", "RMSProp_2"})) ||
      (name == "use_ema" &&
       has_slot(optimizer, {Recipe::average_slot().list, Recipe::average_slot().name}));
  return proved ? std::optional(1.0) : std::nullopt;
}

/// Whether the classes that tfkeep has keep a variable of that name.
bool is_known_scalar(std::string_view name) {
  constexpr std::string_view others[] = {
      "beta1_power", "beta2_power", "current_learning_rate", "current_loss_scale", "global_step",
      "good_steps",  "iterations",  "outer_iterations",      "skipped_steps"};
  const auto fields = OptimizerSettings::fields();
  return std::ranges::find(others, name) != std::end(others) ||
         std::ranges::find(fields, name, &OptimizerSettings::Field::name) != fields.end();
}

void refuse_unknown_class(const StoredOptimizer& optimizer, const ApplyOptions& options) {
  const OptimizerConfig& config = options.config;
  for (const std::string& name : {optimizer.name, config.name}) {
    const bool is_explained = name == options.name || (name == config.name && config.kind);
    if (name.empty() || recorded_kind(name) || is_explained) continue;
    refuse_class(name, fmt::format("take this step in TensorFlow; or if it is one of them under a "
                                   "name of its own, say so (--name {})",
                                   name));
  }
  if (optimizer.layout == Layout::Suffixes) return;
  for (const auto& [name, scalar] : optimizer.scalars) {
    if (is_known_scalar(name)) continue;
    throw Error(ErrorCode::Unsupported,
                fmt::format("its optimizer has the variable {}, which none of tfkeep's has",
                            quote(scalar->name)),
                "take this step in TensorFlow");
  }
}

void check_class(const StoredOptimizer& optimizer, OptimizerKind kind,
                 const OptimizerSettings& settings) {
  using enum OptimizerKind;
  const OptimizerKind named = recorded_kind(optimizer.name).value_or(kind);
  // With a weight decay, Adam and AdamW are the same.
  if (named == kind || (named == Adam && kind == AdamW) ||
      (named == AdamW && kind == Adam && settings.weight_decay))
    return;
  refuse(fmt::format("its optimizer's variables are named after {}, not {}", optimizer_name(named),
                     optimizer_name(kind)),
         fmt::format("give --optimizer {}", optimizer_name(named)));
}

Recipe resolve_settings(const TensorSource& source, const StoredOptimizer& optimizer,
                        const ApplyOptions& options, AppliedStep& step) {
  const Recipe::Defaults known = Recipe::defaults(step.kind, optimizer.family);
  OptimizerSettings settings = options.settings;
  std::map<std::string_view, Origin> origins;
  for (const OptimizerSettings::Field& field : OptimizerSettings::fields()) {
    // The caller's value comes first, then the checkpoint's, and then the config's.
    std::optional<double>& value = settings.*field.member;
    Origin origin = Origin::Given;
    if (!value && known.contains(field.name)) {
      value = stored_setting(source, optimizer, field.name);
      if (value) origin = Origin::Stored;
    }
    if (!value) value = options.config.settings.*field.member;
    origins[field.name] = value ? origin : Origin::Default;
  }
  check_class(optimizer, step.kind, settings);
  if (!settings.learning_rate) {
    refuse("the learning rate is not stored, as happens in TensorFlow 1 and under a schedule",
           "give this step's (--learning-rate)");
  }
  Recipe recipe(step.kind, optimizer.family, settings);
  if (settings.decay.value_or(0) != 0 && !recipe.settings().decay)
    step.notes.emplace_back("decay is ignored, as Keras 3 ignores it");
  const bool has_accumulators = has_slot(optimizer, {Recipe::accumulator_slot().list});
  if (recipe.calls_per_step() > 1 && !has_accumulators) {
    refuse("gradient_accumulation_steps needs the accumulators that a Keras 3 optimizer saves",
           "give the mean of the gradients instead");
  }
  if (recipe.calls_per_step() == 1 && has_accumulators) {
    refuse("its optimizer accumulates gradients",
           "say over how many calls (--gradient-accumulation-steps)");
  }
  for (const OptimizerSettings::Field& field : OptimizerSettings::fields()) {
    if (const auto value = recipe.settings().*field.member)
      step.hyperparameters.push_back({field.name, *value, origins[field.name], field.is_flag});
  }
  return recipe;
}

class Stepper {
 public:
  Stepper(const TensorSource& source, const TensorCatalog& catalog,
          const StoredOptimizer& optimizer, const Recipe& recipe, AppliedStep& step)
      : source_(source),
        catalog_(catalog),
        optimizer_(optimizer),
        recipe_(recipe),
        step_(step),
        writer(catalog, optimizer) {}

  /// False if the gradients are only to be accumulated.
  [[nodiscard]] bool ends_step() const {
    return (calls_before().value_or(0) + 1) % recipe_.calls_per_step() == 0;
  }

  /// Counts the step, and gives the rule for it.
  Rule advance_counters(bool in_double) {
    if (const auto calls = calls_before()) step_.steps_before = *calls / recipe_.calls_per_step();
    for (const char* name : {"iterations", "outer_iterations", "global_step"}) {
      if (const TensorInfo* scalar = optimizer_.scalar(name))
        writer.set_scalar(name, value_of(source_, *scalar) + 1);
    }
    const double rate = *recipe_.settings().learning_rate;
    if (optimizer_.scalar("current_learning_rate") != nullptr)
      writer.set_scalar("current_learning_rate", rate);
    Rule rule = recipe_.rule(step_.steps_before.value_or(0), rate, in_double);
    if (optimizer_.family == OptimizerFamily::TensorFlow1) {
      if (auto* adam = std::get_if<rules::Adam>(&rule)) {
        adam->beta1_power = advance_power("beta1_power", adam->beta1);
        adam->beta2_power = advance_power("beta2_power", adam->beta2);
      }
    } else if (!optimizer_.exists) {
      writer.add_keras_scalars(step_.hyperparameters);
    }
    return rule;
  }

  void advance_loss_scale(std::int64_t period) {
    const TensorInfo* good = optimizer_.scalar("good_steps");
    const TensorInfo* scale = optimizer_.scalar("current_loss_scale");
    if (good == nullptr || scale == nullptr) return;
    const double steps = value_of(source_, *good) + 1;
    const bool grows = steps >= static_cast<double>(period);
    const auto doubled = static_cast<float>(2 * value_of(source_, *scale));
    writer.set_scalar("good_steps", grows ? 0 : steps);
    if (grows && std::isfinite(doubled)) writer.set_scalar("current_loss_scale", doubled);
  }

  WeightPlan plan(const TensorInfo& weight, const TensorInfo* gradient) {
    std::vector<SlotKind> kinds = recipe_.all_slots();
    const auto found = optimizer_.slots.find(&weight);
    const auto* stored = found != optimizer_.slots.end() ? &found->second : nullptr;
    check_slots(weight, kinds, stored);
    if (recipe_.calls_per_step() > 1) kinds.pop_back();  // accumulate() plans the accumulator.
    // Without a gradient, only the average moves.
    if (gradient == nullptr)
      kinds.erase(kinds.begin(), kinds.end() - (recipe_.uses_average() ? 1 : 0));

    WeightPlan plan{.states = {state_of(weight)}, .gradient = gradient};
    for (const SlotKind& kind : kinds) {
      const std::string name = writer.name_of(kind);
      const TensorInfo* slot = stored != nullptr ? stored->at(name) : nullptr;
      if (slot == nullptr) ++step_.fresh_slot_count;
      const bool is_average = kind.list == Recipe::average_slot().list;
      WeightPlan::State& state = plan.states.emplace_back(
          slot != nullptr ? state_of(*slot) : WeightPlan::State{writer.add_slot(weight, name)});
      if (!is_average) state.initial = kind.initial;
      state.stands_alone = kind.stands_alone;
    }
    return plan;
  }

  /// A stored weight or slot, which is stepped in its float32 original if it has one.
  [[nodiscard]] WeightPlan::State state_of(const TensorInfo& tensor) const {
    const auto found = optimizer_.masters.find(&tensor);
    if (found == optimizer_.masters.end()) return {tensor, &tensor};
    const TensorInfo& master = *found->second;
    if (master.shape != tensor.shape || master.dtype != DType::Float32 ||
        dtype_size(tensor.dtype) != 2) {
      refuse(quote(master.name) + " is not the float32 original of a 16-bit " + quote(tensor.name),
             "leave the originals out with `tfkeep ckpt convert --exclude '_master_*'`");
    }
    return {.info = master, .stored = &master, .rounded = &tensor};
  }

 private:
  [[nodiscard]] std::optional<std::int64_t> calls_before() const {
    const TensorInfo* counter = optimizer_.scalar("iterations");
    if (counter == nullptr && optimizer_.exists) counter = optimizer_.scalar("global_step");
    if (counter == nullptr) return std::nullopt;
    return static_cast<std::int64_t>(value_of(source_, *counter));
  }

  double advance_power(const char* name, double beta) {
    const TensorInfo* stored = optimizer_.scalar(name);
    if (optimizer_.exists && (stored == nullptr || optimizer_.ambiguous.contains(name))) {
      refuse(fmt::format("TensorFlow 1's Adam needs one {}, and this checkpoint has {}", name,
                         stored == nullptr ? "none" : "several"),
             "check the optimizer, or leave the others' state out with `tfkeep ckpt convert "
             "--exclude`");
    }
    const float power = stored != nullptr ? static_cast<float>(value_of(source_, *stored))
                                          : static_cast<float>(beta);
    writer.set_scalar(name, power * static_cast<float>(beta));
    return power;
  }

  void check_slots(const TensorInfo& weight, const std::vector<SlotKind>& kinds,
                   const TensorsByName* stored) const {
    const std::string& own_name = catalog_.of(weight).readable_name;
    if (const auto unpaired = optimizer_.ambiguous.find(own_name.empty() ? "Variable" : own_name);
        unpaired != optimizer_.ambiguous.end() && stored == nullptr) {
      refuse(fmt::format("the slot {} cannot be paired for certain: several weights of its shape "
                         "are called {}",
                         quote(unpaired->second->name), quote(unpaired->first)),
             "give the variables distinct names, or start with fresh slots after `tfkeep ckpt "
             "convert --strip-optimizer`");
    }
    std::set<std::string> needed;
    for (const SlotKind& kind : kinds) needed.insert(writer.name_of(kind));
    if (stored == nullptr) {
      // Only the legacy optimizers create a weight's slots when they first meet it.
      const bool lazy = optimizer_.layout == Layout::Slots || optimizer_.layout == Layout::Scope;
      if (lazy || !optimizer_.exists ||
          (needed.empty() && optimizer_.family == OptimizerFamily::TensorFlow1))
        return;
      refuse("the optimizer has no slots for " + quote(weight.name),
             optimizer_.slots.empty()
                 ? "save it once it is built, or start with fresh slots after `tfkeep ckpt convert "
                   "--strip-optimizer`"
                 : "leave the gradients of weights that it does not train out");
    }
    std::set<std::string> present;
    for (const auto& [name, slot] : *stored) {
      if (slot->shape != weight.shape || dtype_kind(slot->dtype) != DTypeKind::Float)
        refuse("the slot " + quote(slot->name) + " does not fit its weight");
      present.insert(name);
    }
    if (present == needed) return;
    refuse(
        fmt::format("the slots of {} are [{}], but {} with these settings has [{}]",
                    quote(weight.name), fmt::join(present, ", "), optimizer_name(step_.kind),
                    fmt::join(needed, ", ")),
        "check --optimizer, and settings such as --momentum; or give its get_config() (--config)");
  }

  const TensorSource& source_;
  const TensorCatalog& catalog_;
  const StoredOptimizer& optimizer_;
  const Recipe& recipe_;
  AppliedStep& step_;

 public:
  OptimizerStateWriter writer;
};

/// Each gradient's norm, and their joint one. This takes a pass over them.
double measure_gradients(const TensorSource& gradients, std::vector<WeightPlan>& weights) {
  std::vector<const TensorInfo*> tensors;
  for (const WeightPlan& weight : weights) {
    if (weight.gradient != nullptr) tensors.push_back(weight.gradient);
  }
  const std::vector<TensorStatistics> found = tensor_statistics(gradients, tensors, 0);
  double joint = 0;
  auto next = found.begin();
  for (WeightPlan& weight : weights) {
    if (weight.gradient == nullptr) continue;
    const Statistics& statistics = (next++)->statistics;
    if (statistics.nan + statistics.infinite() > 0) {
      throw Error(ErrorCode::InvalidArgument, Location{gradients.origin().path},
                  "the gradient " + quote(weight.gradient->name) +
                      " is not finite, so this step would be skipped or spoil every weight");
    }
    weight.gradient_norm = statistics.norm();
    joint = std::hypot(joint, statistics.norm());
  }
  return joint;
}

const TensorInfo& accumulator_of(const StoredOptimizer& optimizer, const TensorInfo& weight) {
  return *optimizer.slots.at(&weight).find(Recipe::accumulator_slot().list)->second;
}

/// Adds each gradient to its accumulator. If that ends a step, the sums become the plan's gradients
/// and all accumulators start again; otherwise only the averages are left to move.
std::vector<DerivedTensor> accumulate(StepPlan& plan, const StoredOptimizer& optimizer,
                                      const Stepper& stepper, std::int64_t calls_per_step) {
  const auto adding = std::make_shared<StepPlan>(
      StepPlan{.checkpoint = plan.checkpoint, .gradients = plan.gradients, .rule = add_gradient});
  for (const WeightPlan& weight : plan.weights) {
    if (weight.gradient == nullptr) continue;
    adding->weights.push_back(
        {.states = {stepper.state_of(accumulator_of(optimizer, weight.weight()))},
         .gradient = weight.gradient});
  }
  if (!stepper.ends_step()) {
    if (!plan.options.average_decay) plan.weights.clear();
    for (WeightPlan& weight : plan.weights) {
      weight.gradient = nullptr;
      weight.states = {weight.states.front(), weight.states.back()};
    }
    return stepped_tensors(adding);
  }

  plan.gradients = checkpoints::derive(plan.checkpoint, stepped_tensors(adding), {});
  plan.options.loss_scale = static_cast<double>(calls_per_step);
  auto sum = adding->weights.begin();
  for (WeightPlan& weight : plan.weights) {
    if (weight.gradient != nullptr)
      weight.gradient = &plan.gradients->info((sum++)->states[0].info.name);
  }
  std::vector<DerivedTensor> zeros;
  for (const auto& [weight, slots] : optimizer.slots) {
    const auto accumulator = slots.find(Recipe::accumulator_slot().list);
    if (accumulator == slots.end()) continue;
    const WeightPlan::State state = stepper.state_of(*accumulator->second);
    zeros.push_back(zeroed(state.info));
    if (state.rounded != nullptr) zeros.push_back(zeroed(*state.rounded));
  }
  return zeros;
}

/// Fresh slots would be a wrong step if the checkpoint has the true ones under other names.
void refuse_to_ignore_slots(const TensorCatalog& catalog,
                            const std::map<const TensorInfo*, const TensorInfo*>& gradients) {
  for (const TensorCatalog::Entry& entry : catalog.entries()) {
    if (!gradients.contains(entry.named_after)) continue;
    refuse(fmt::format("{} may be a slot of {}, but it is not this optimizer's",
                       quote(entry.tensor->name), quote(entry.named_after->name)),
           "to start with fresh slots, leave it out with `tfkeep ckpt convert --exclude`");
  }
}

AppliedStep apply(const std::shared_ptr<const TensorSource>& checkpoint,
                  const std::shared_ptr<const TensorSource>& gradients,
                  const ApplyOptions& options) {
  const auto kind = options.kind ? options.kind : options.config.kind;
  if (!kind) {
    refuse_unknown_class({}, options);
    refuse("a checkpoint does not record its optimizer",
           "name it (--optimizer), or give its get_config() (--config)");
  }
  require_device(options.device);
  const TensorCatalog catalog(*checkpoint);
  const StoredOptimizer optimizer = StoredOptimizer::find(*checkpoint, catalog, *kind, options);
  refuse_unknown_class(optimizer, options);
  AppliedStep step{.kind = *kind, .family = optimizer.family};
  const Recipe recipe = resolve_settings(*checkpoint, optimizer, options, step);
  auto pairs = pair_gradients(catalog, optimizer, *gradients);
  step.weight_count = pairs.size();
  const bool in_double = std::ranges::all_of(
      pairs, [](const auto& pair) { return pair.first->dtype == DType::Float64; });
  if (recipe.uses_average() && optimizer.family == OptimizerFamily::Keras3) {
    for (const auto& [weight, slots] : optimizer.slots) pairs.emplace(weight, nullptr);
  }

  Stepper stepper(*checkpoint, catalog, optimizer, recipe, step);
  std::vector<WeightPlan> weights;
  weights.reserve(pairs.size());
  for (const auto& [weight, gradient] : pairs) weights.push_back(stepper.plan(*weight, gradient));
  if (step.fresh_slot_count > 0 && optimizer.slots.empty()) refuse_to_ignore_slots(catalog, pairs);
  if (!options.no_decay.empty()) {
    const auto exempt = catalog.select({.include = options.no_decay});
    for (WeightPlan& weight : weights)
      weight.decays = !std::ranges::binary_search(exempt, &weight.weight());
  }
  if (!optimizer.exists && catalog.graph() && step.fresh_slot_count > 0 &&
      optimizer.family != OptimizerFamily::TensorFlow1)
    step.notes.emplace_back(
        "in TensorFlow, only keras.optimizers.legacy resumes from these fresh slots");
  const Rule rule = stepper.advance_counters(in_double);
  stepper.advance_loss_scale(options.config.dynamic_growth_steps);
  const std::int64_t steps = step.steps_before.value_or(0);
  const auto plan =
      std::make_shared<StepPlan>(StepPlan{checkpoint, gradients, rule, recipe.step_options(steps),
                                          recipe.overwrites_weights(steps), options.device});
  plan->options.loss_scale = 1;  // The gradients come unscaled.
  plan->weights = std::move(weights);
  const auto measure = [&] {
    plan->options.known_global_norm = measure_gradients(*plan->gradients, plan->weights);
  };
  const bool must_be_finite = optimizer.scalar("current_loss_scale") != nullptr;
  if (must_be_finite) measure();
  std::vector<DerivedTensor> accumulators;
  if (recipe.calls_per_step() > 1)
    accumulators = accumulate(*plan, optimizer, stepper, recipe.calls_per_step());
  const bool is_measured = must_be_finite && plan->gradients == gradients;
  if ((plan->options.clip_norm || plan->options.clip_global_norm) && !is_measured) measure();
  std::vector<DerivedTensor> tensors = stepped_tensors(plan);
  std::ranges::move(accumulators, std::back_inserter(tensors));
  step.tensors = stepper.writer.finish(checkpoint, std::move(tensors));
  return step;
}

}  // namespace

AppliedStep apply_to_checkpoint(const std::shared_ptr<const TensorSource>& checkpoint,
                                const std::shared_ptr<const TensorSource>& gradients,
                                const ApplyOptions& options) {
  try {
    return apply(checkpoint, gradients, options);
  } catch (const Error& error) {
    if (!error.path().empty()) throw;
    throw error.at(Location{checkpoint->origin().path});
  }
}

}  // namespace tfkeep
