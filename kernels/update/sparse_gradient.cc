#include "kernels/update/sparse_gradient.h"

#include <tfkeep/ops.h>

#include "kernels/ops/indices.h"

namespace tfkeep {
namespace {

/// Adding is a step of descent at the rate -1, so every driver can do it, and in order.
template <class T>
Tensor summed(Driver& driver, const Tensor& gradient, std::span<const std::int64_t> rows,
              std::int64_t row_count) {
  std::vector<std::int64_t> sizes = gradient.shape().sizes();
  sizes[0] = row_count;
  Tensor sums = driver.scratch(dtype_of<T>(), Shape(std::move(sizes)));
  if (gradient.element_count() > 0) {
    const Job<T> job{.pass = {.weights = floats_of(sums), .gradient = floats_of(gradient)},
                     .length = gradient.element_count() / rows.size(),
                     .rows = rows};
    driver.run(formulas::Descent<T>{.rate = -1}, std::span(&job, 1));
  }
  return sums;
}

}  // namespace

SparseGradient::SparseGradient(std::string_view op, const Update& update,
                               const StepOptions& options, Driver& driver)
    : values(update.gradient) {
  require_index_type(op, update.indices->dtype());
  rows = wide_indices(op, to_device(*update.indices, Device::cpu(), options.stream));
  require_in_range(op, rows->values<std::int64_t>(), update.weights.shape(), 0);

  const auto sum = values.dtype() == DType::Float64 ? summed<double> : summed<float>;
  if (options.sparse == SparseMode::AllRows) {
    values = sum(driver, values, rows->values<std::int64_t>(), update.weights.shape()[0]);
    rows.reset();
  } else if (options.sparse == SparseMode::Summed) {
    const Unique distinct = unique(*rows, DType::Int64);
    if (distinct.values.element_count() == rows->element_count()) return;
    values =
        sum(driver, values, distinct.indices.values<std::int64_t>(), distinct.values.shape()[0]);
    rows = distinct.values;
  }
}

}  // namespace tfkeep
