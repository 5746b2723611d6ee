#include <tfkeep/update.h>

#include <tfkeep/trace.h>

#include <algorithm>
#include <cmath>
#include <list>

#include "kernels/cuda/cuda.h"
#include "kernels/refusal.h"
#include "kernels/squared_norm.h"
#include "kernels/update/checks.h"
#include "kernels/update/driver.h"
#include "kernels/update/rule_formula.h"
#include "kernels/update/sparse_gradient.h"

namespace tfkeep {
namespace {

std::unique_ptr<Driver> driver_for(Device device, const Stream& stream) {
  require_device(device);
  return device.is_cpu() ? cpu_driver() : cuda::driver(device, stream);
}

template <class T>
Clip<T> clip_of(const std::optional<Bounds>& bounds) {
  if (!bounds) return {};
  return {.on = true, .low = static_cast<T>(bounds->low), .high = static_cast<T>(bounds->high)};
}

template <class T>
bool computes_in(const Update& update) {
  return (update.weights.dtype() == DType::Float64) == std::is_same_v<T, double>;
}

/// Moves each average towards its value. `pair_at` gives both, or nulls to pass an index over.
template <class T, class PairAt>
void follow(Driver& driver, std::size_t count, double decay, PairAt pair_at) {
  std::vector<Job<T>> jobs;
  for (std::size_t i = 0; i < count; ++i) {
    const auto [average, value] = pair_at(i);
    if (average == nullptr || average->element_count() == 0) continue;
    if ((average->dtype() == DType::Float64) != std::is_same_v<T, double>) continue;
    jobs.push_back({.pass = {.weights = floats_of(*average), .gradient = floats_of(*value)},
                    .length = average->element_count()});
  }
  if (!jobs.empty()) driver.run(formulas::Follow<T>{mean_with<T>(decay)}, jobs);
}

class Step {
 public:
  Step(std::string_view op, const Rule& rule, std::span<const Update> updates,
       const StepOptions& options)
      : rule_(rule),
        updates_(updates),
        options_(options),
        driver_(driver_for(updates[0].weights.device(), options.stream)),
        gradients_(updates.size()) {
    for (std::size_t i = 0; i < updates.size(); ++i) {
      Gradient& gradient = gradients_[i];
      gradient = {.values = &updates[i].gradient, .factor = 1 / options.loss_scale};
      if (!updates[i].indices) continue;
      const SparseGradient& sparse =
          sparse_.emplace_back(label_of(op, updates, i), updates[i], options, *driver_);
      gradient.values = &sparse.values;
      if (sparse.rows) gradient.rows = sparse.rows->values<std::int64_t>();
    }
  }

  StepResult run() {
    StepResult result;
    if (options_.skip_nonfinite || options_.clip_norm || options_.clip_global_norm) {
      result.global_norm = measure_and_clip();
      result.applied = !options_.skip_nonfinite || std::isfinite(*result.global_norm);
    }
    if (result.applied) {
      apply<float>();
      apply<double>();
    }
    return result;
  }

 private:
  struct Gradient {
    const Tensor* values = nullptr;
    std::optional<std::span<const std::int64_t>> rows;
    double factor = 1;
  };

  double measure_and_clip() {
    const TraceSpan span("tfkeep gradient norms");
    double total = 0;
    if (options_.clip_norm || !options_.known_global_norm) {
      std::vector<const Tensor*> unknown;
      for (std::size_t i = 0; i < updates_.size(); ++i) {
        if (!updates_[i].known_norm) unknown.push_back(gradients_[i].values);
      }
      const std::vector<double> measured = driver_->squared_norms(unknown);
      for (std::size_t i = 0, next = 0; i < updates_.size(); ++i) {
        const std::optional<double> known = updates_[i].known_norm;
        const double squared = known ? *known * *known : measured[next++];
        total += squared;
        if (options_.clip_norm) {
          gradients_[i].factor *=
              clipping_factor(std::sqrt(squared) / options_.loss_scale, *options_.clip_norm);
        }
      }
    }
    const double norm = options_.known_global_norm.value_or(std::sqrt(total)) / options_.loss_scale;
    if (options_.clip_global_norm) {
      const double factor = clipping_factor(norm, *options_.clip_global_norm);
      for (Gradient& gradient : gradients_) gradient.factor *= factor;
    }
    return norm;
  }

  template <class T>
  [[nodiscard]] Job<T> job_of(const Update& update, const Gradient& gradient) const {
    Job<T> job{.length = gradient.values->element_count()};
    if (gradient.rows) {
      job.rows = *gradient.rows;
      job.length /= job.rows.size();
    }
    Pass<T>& pass = job.pass;
    pass.weights = floats_of(update.master ? *update.master : update.weights);
    if (update.master) pass.rounded_weights = floats_of(update.weights);
    pass.gradient = floats_of(*gradient.values);
    const auto places = slot_places(rule_);
    for (std::size_t place = 0, next = 0; place < places.size(); ++place) {
      if (!places[place].empty()) pass.slots[place] = floats_of(update.slots[next++]);
    }
    if (update.average && !gradient.rows) {
      pass.average = floats_of(*update.average);
      pass.average_mean = mean_with<T>(*options_.average_decay);
    }
    if (update.decays && options_.weight_decay != 0) {
      const double rate = std::visit([](const auto& rule) { return rule.learning_rate; }, rule_);
      pass.weight_decay =
          static_cast<T>(options_.weight_decay * (options_.decay_times_learning_rate ? rate : 1));
    }
    pass.gradient_factor = static_cast<T>(gradient.factor);
    pass.gradient_clip = clip_of<T>(options_.clip_value);
    pass.weight_clip = clip_of<T>(options_.clip_weights);
    pass.has_extras = update.master || pass.average.data != nullptr || pass.weight_decay != 0 ||
                      pass.gradient_factor != 1 || pass.gradient_clip.on || pass.weight_clip.on;
    return job;
  }

  template <class T>
  void apply() {
    std::vector<Job<T>> jobs;
    for (std::size_t i = 0; i < updates_.size(); ++i) {
      if (!computes_in<T>(updates_[i]) || gradients_[i].values->element_count() == 0) continue;
      jobs.reserve(updates_.size());
      jobs.push_back(job_of<T>(updates_[i], gradients_[i]));
    }
    if (!jobs.empty()) driver_->run(formula_of<T>(rule_, options_.round_hyperparameters), jobs);
    if (!options_.average_decay) return;
    // An average also moves in the rows that a sparse gradient leaves out.
    follow<T>(*driver_, updates_.size(), *options_.average_decay, [&](std::size_t i) {
      const Update& update = updates_[i];
      return std::pair(update.average && gradients_[i].rows ? &*update.average : nullptr,
                       update.master ? &*update.master : &update.weights);
    });
  }

  const Rule& rule_;
  std::span<const Update> updates_;
  const StepOptions& options_;
  std::unique_ptr<Driver> driver_;
  std::vector<Gradient> gradients_;
  std::list<SparseGradient> sparse_;
};

}  // namespace

StepResult apply_updates_as(std::string_view op, const Rule& rule, std::span<const Update> updates,
                            const StepOptions& options) {
  const TraceSpan span(trace_is_on() ? fmt::format("tfkeep {}", op) : std::string());
  check_options(op, options);
  if (updates.empty()) return {};
  check_updates(op, rule, updates, options);
  return Step(op, rule, updates, options).run();
}

StepResult apply_updates(const Rule& rule, std::span<const Update> updates,
                         const StepOptions& options) {
  return apply_updates_as(rule_name(rule), rule, updates, options);
}

void update_moving_averages(std::span<const Tensor> averages, std::span<const Tensor> values,
                            double decay, const Stream& stream) {
  constexpr std::string_view op = "update_moving_averages";
  const TraceSpan span("tfkeep update_moving_averages");
  check_options(op, {.average_decay = decay});
  if (averages.size() != values.size()) {
    refuse(op, "got {} averages for {} values", averages.size(), values.size());
  }
  if (averages.empty()) return;
  std::vector<Update> updates;
  updates.reserve(averages.size());
  for (std::size_t i = 0; i < averages.size(); ++i) {
    updates.push_back({.weights = averages[i], .gradient = values[i]});
  }
  check_updates(op, rules::GradientDescent{}, updates, {});
  const auto driver = driver_for(averages[0].device(), stream);
  const auto pair_at = [&](std::size_t i) { return std::pair(&averages[i], &values[i]); };
  follow<float>(*driver, averages.size(), decay, pair_at);
  follow<double>(*driver, averages.size(), decay, pair_at);
}

std::vector<double> squared_norms(std::span<const Tensor> tensors, const Stream& stream) {
  const TraceSpan span("tfkeep squared_norms");
  if (tensors.empty()) return {};
  std::vector<const Tensor*> listed;
  for (const Tensor& tensor : tensors) {
    require_rule_type("squared_norms", tensor);
    if (tensor.device() != tensors[0].device()) {
      refuse("squared_norms", "{} and {} are on different devices", describe(tensors[0]),
             describe(tensor));
    }
    listed.push_back(&tensor);
  }
  return driver_for(tensors[0].device(), stream)->squared_norms(listed);
}

}  // namespace tfkeep
