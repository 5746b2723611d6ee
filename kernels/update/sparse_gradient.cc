#include "kernels/update/sparse_gradient.h"

#include <tfkeep/ops.h>

#include "kernels/ops/indices.h"

namespace tfkeep::kernels {
namespace {

template <class... Rules>
bool is_one_of(const Rule& rule) {
  return (std::holds_alternative<Rules>(rule) || ...);
}

}  // namespace

SparseGradient::SparseGradient(std::string_view op, const Update& update,
                               const StepOptions& options, Driver& driver)
    : values(update.gradient), update_(update), driver_(driver) {
  require_index_type(op, update.indices->dtype());
  rows = wide_indices(op, to_device(*update.indices, Device::cpu(), options.stream));
  require_in_range(op, rows->values<std::int64_t>(), update.weights.shape(), 0);
  if (options.sparse == SparseMode::Summed || options.sparse == SparseMode::AllRows)
    merge_rows({.pads = options.sparse == SparseMode::AllRows});
}

void SparseGradient::merge_as_keras(const Rule& rule, const StepOptions& options, double factor) {
  using namespace rules;
  const bool zeros_change_nothing = is_one_of<GradientDescent, Adagrad>(rule) &&
                                    !(update_.decays && options.weight_decay != 0) &&
                                    !options.clip_weights;
  // Plain descent by each entry in turn adds them up too, but would round 16 bits each time.
  if (zeros_change_nothing && is_one_of<GradientDescent>(rule) &&
      dtype_size(update_.master.value_or(update_.weights).dtype()) > 2)
    return;
  Merge merge{.pads = !zeros_change_nothing, .factor = factor, .clip = options.clip_value};
  // Keras's clipping by the global norm leaves a dense gradient, whose sums the rule then squares.
  if (!options.clip_global_norm) {
    if (is_one_of<AdaMax>(rule)) merge.sizes = Sizes::Magnitudes;
    if (is_one_of<Adagrad, ProximalAdagrad, AdagradDA, Adadelta, RMSProp, Adam, Ftrl>(rule))
      merge.sizes = Sizes::Squares;
  }
  is_clipped = merge_rows(merge);
}

bool SparseGradient::merge_rows(Merge merge) {
  const Unique distinct = unique(*rows, DType::Int64);
  if (distinct.values.element_count() == rows->element_count()) {
    if (!merge.pads) return false;
    merge.sizes = Sizes::None;
  }
  const auto add = values.dtype() == DType::Float64 ? &SparseGradient::add_entries<double>
                                                    : &SparseGradient::add_entries<float>;
  if (merge.pads && !driver_.pads_gradients()) {
    (this->*add)(merge, rows->values<std::int64_t>(), update_.weights.shape()[0]);
    rows.reset();
  } else {
    (this->*add)(merge, distinct.indices.values<std::int64_t>(), distinct.values.shape()[0]);
    rows = distinct.values;
    is_padded = merge.pads;
  }
  return true;
}

/// Adding is a rule like any other, so every driver can do it, and in order.
template <class T>
void SparseGradient::add_entries(const Merge& merge, std::span<const std::int64_t> targets,
                                 std::int64_t target_count) {
  const Tensor entries = values;
  std::vector<std::int64_t> shape = entries.shape().sizes();
  shape[0] = target_count;
  values = driver_.scratch(dtype_of<T>(), Shape(shape));
  if (entries.element_count() == 0) return;
  Job<T> job{.pass = {.weights = floats_of(values),
                      .gradient = floats_of(entries),
                      .has_extras = merge.factor != 1 || merge.clip,
                      .gradient_factor = static_cast<T>(merge.factor),
                      .gradient_clip = clip_of<T>(merge.clip)},
             .length = entries.element_count() / targets.size(),
             .rows = targets};
  if (merge.sizes == Sizes::None)
    return driver_.run(formulas::Descent<T>{.rate = -1}, std::span(&job, 1));
  sizes = driver_.scratch(dtype_of<T>(), Shape(shape));
  job.pass.slots[0] = floats_of(*sizes);
  driver_.run(formulas::AddEntry<T>{.squares = merge.sizes == Sizes::Squares}, std::span(&job, 1));
}

}  // namespace tfkeep::kernels
