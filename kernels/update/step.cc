#include <tfkeep/update.h>

#include <tfkeep/trace.h>

#include <algorithm>
#include <cmath>
#include <list>

#include "kernels/cuda/cuda.h"
#include "kernels/ops/refusal.h"
#include "kernels/ops/squared_norm.h"
#include "kernels/update/checks.h"
#include "kernels/update/driver.h"
#include "kernels/update/rule_formula.h"
#include "kernels/update/sparse_gradient.h"

namespace tfkeep {
using namespace kernels;

namespace {

std::unique_ptr<Driver> driver_for(Device device, const Stream& stream) {
  require_device(device);
  return device.is_cpu() ? cpu_driver() : cuda::driver(device, stream);
}

template <class T>
bool computes_in(const Update& update) {
  return (update.weights.dtype() == DType::Float64) == std::is_same_v<T, double>;
}

struct AverageOf {
  const Tensor* average;
  const Tensor* value;
};

/// Moves each average that is computed in T towards its value.
template <class T>
void follow(Driver& driver, std::span<const AverageOf> pairs, double decay) {
  std::vector<Job<T>> jobs;
  for (const auto [average, value] : pairs) {
    if (average->element_count() == 0) continue;
    if ((average->dtype() == DType::Float64) != std::is_same_v<T, double>) continue;
    jobs.push_back({.pass = {.weights = floats_of(*average), .gradient = floats_of(*value)},
                    .length = average->element_count()});
  }
  if (!jobs.empty()) driver.run(formulas::Follow<T>{mean_with<T>(decay)}, jobs);
}

/// For the formula Keep: gives a master the weights that were written since it was rounded.
Job<float> refreshing_job(const Update& update) {
  return {.pass = {.weights = floats_of(*update.master),
                   .rounded_weights = floats_of(update.weights),
                   .gradient = floats_of(*update.master),
                   .has_extras = true,
                   .rounded_weights_count = true},
          .length = update.weights.element_count()};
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
      gradient.sparse =
          &sparse_.emplace_back(label_of(op, updates, i), updates[i], options, *driver_);
      gradient.values = &gradient.sparse->values;
    }
  }

  StepResult run() {
    StepResult result;
    if (options_.skip_nonfinite || options_.clip_norm || options_.clip_global_norm) {
      result.global_norm = measure_and_clip();
      result.applied = !options_.skip_nonfinite || std::isfinite(*result.global_norm);
    }
    if (!result.applied) return result;
    for (const Gradient& gradient : gradients_) {
      if (gradient.sparse != nullptr && options_.sparse == SparseMode::Keras)
        gradient.sparse->merge_as_keras(rule_, options_, gradient.factor);
    }
    apply<float>();
    apply<double>();
    if (options_.average_decay) average_all_rows(*options_.average_decay);
    return result;
  }

 private:
  struct Gradient {
    const Tensor* values = nullptr;
    SparseGradient* sparse = nullptr;
    double factor = 1;

    [[nodiscard]] bool leaves_rows_out() const {
      return sparse != nullptr && sparse->rows && !sparse->is_padded;
    }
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
          // tf.clip_by_norm divides by an infinite norm, which spoils only the infinite elements.
          const double norm = std::sqrt(squared) / options_.loss_scale;
          gradients_[i].factor *= std::isinf(norm) ? 0 : clipping_factor(norm, *options_.clip_norm);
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
    const SparseGradient* sparse = gradient.sparse;
    Job<T> job{.length = update.weights.element_count()};
    if (sparse != nullptr && sparse->rows) {
      if (sparse->is_padded) job.padded_length = job.length;
      job.rows = sparse->rows->values<std::int64_t>();
      job.length /= static_cast<std::size_t>(update.weights.shape()[0]);
    }
    Pass<T>& pass = job.pass;
    pass.weights = floats_of(update.master ? *update.master : update.weights);
    if (update.master) pass.rounded_weights = floats_of(update.weights);
    pass.rounded_weights_count = update.master && options_.refresh_masters;
    pass.gradient = floats_of(*gradient.values);
    if (sparse != nullptr && sparse->sizes) pass.gradient_sizes = floats_of(*sparse->sizes);
    const auto places = slot_places(rule_);
    for (std::size_t place = 0, next = 0; place < places.size(); ++place) {
      if (!places[place].empty()) pass.slots[place] = floats_of(update.slots[next++]);
    }
    if (update.average && !gradient.leaves_rows_out()) {
      pass.average = floats_of(*update.average);
      pass.average_mean = mean_with<T>(*options_.average_decay);
    }
    if (update.decays && options_.weight_decay != 0) {
      const double rate = std::visit([](const auto& rule) { return rule.learning_rate; }, rule_);
      pass.weight_decay =
          static_cast<T>(options_.weight_decay * (options_.decay_times_learning_rate ? rate : 1));
    }
    if (sparse == nullptr || !sparse->is_clipped) {
      pass.gradient_factor = static_cast<T>(gradient.factor);
      pass.gradient_clip = clip_of<T>(options_.clip_value);
    }
    pass.weight_clip = clip_of<T>(options_.clip_weights);
    pass.has_extras = update.master || pass.average.data != nullptr ||
                      pass.gradient_sizes.data != nullptr || pass.weight_decay != 0 ||
                      pass.gradient_factor != 1 || pass.gradient_clip.on || pass.weight_clip.on;
    return job;
  }

  template <class T>
  void apply() {
    std::vector<Job<T>> jobs;
    for (std::size_t i = 0; i < updates_.size(); ++i) {
      const Tensor& stepped =
          gradients_[i].leaves_rows_out() ? *gradients_[i].values : updates_[i].weights;
      if (!computes_in<T>(updates_[i]) || stepped.element_count() == 0) continue;
      jobs.reserve(updates_.size());
      jobs.push_back(job_of<T>(updates_[i], gradients_[i]));
    }
    if (!jobs.empty()) driver_->run(formula_of<T>(rule_, options_.round_hyperparameters), jobs);
  }

  /// An average also moves in the rows that a sparse gradient leaves out.
  void average_all_rows(double decay) {
    std::vector<AverageOf> plain;
    std::vector<Job<float>> refreshing;
    for (std::size_t i = 0; i < updates_.size(); ++i) {
      const Update& update = updates_[i];
      if (!update.average || !gradients_[i].leaves_rows_out()) continue;
      if (!update.master || !options_.refresh_masters) {
        plain.push_back({&*update.average, update.master ? &*update.master : &update.weights});
      } else if (update.weights.element_count() > 0) {
        Pass<float>& pass = refreshing.emplace_back(refreshing_job(update)).pass;
        pass.average = floats_of(*update.average);
        pass.average_mean = mean_with<float>(decay);
      }
    }
    follow<float>(*driver_, plain, decay);
    follow<double>(*driver_, plain, decay);
    if (!refreshing.empty()) driver_->run(formulas::Keep<float>{}, refreshing);
  }

  const Rule& rule_;
  std::span<const Update> updates_;
  const StepOptions& options_;
  std::unique_ptr<Driver> driver_;
  std::vector<Gradient> gradients_;
  std::list<SparseGradient> sparse_;
};

}  // namespace

StepResult kernels::apply_updates_as(std::string_view op, const Rule& rule,
                                     std::span<const Update> updates, const StepOptions& options) {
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
  std::vector<AverageOf> pairs;
  updates.reserve(averages.size());
  pairs.reserve(averages.size());
  for (std::size_t i = 0; i < averages.size(); ++i) {
    updates.push_back({.weights = averages[i], .gradient = values[i]});
    pairs.push_back({&averages[i], &values[i]});
  }
  check_updates(op, rules::GradientDescent{}, updates, {});
  const auto driver = driver_for(averages[0].device(), stream);
  follow<float>(*driver, pairs, decay);
  follow<double>(*driver, pairs, decay);
}

void refresh_masters(std::span<const Update> updates, const Stream& stream) {
  const TraceSpan span("tfkeep refresh_masters");
  std::vector<Update> checked;
  for (const Update& update : updates) {
    if (update.master && update.weights.element_count() > 0)
      checked.push_back(
          {.weights = update.weights, .gradient = update.weights, .master = update.master});
  }
  if (checked.empty()) return;
  check_updates("refresh_masters", rules::GradientDescent{}, checked, {});
  std::vector<Job<float>> jobs(checked.size());
  std::ranges::transform(checked, jobs.begin(), refreshing_job);
  driver_for(checked[0].weights.device(), stream)->run(formulas::Keep<float>{}, jobs);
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
