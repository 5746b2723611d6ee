// The ops that measure whole tensors, or the time.

#include <tfkeep/ops.h>

#include <tfkeep/statistics.h>
#include <tfkeep/trace.h>

#include <numeric>

#include "base/clock.h"
#include "kernels/cast/blocks.h"
#include "kernels/ops/refusal.h"
#include "kernels/ops/squared_norm.h"
#include "kernels/results.h"
#include "kernels/tasks.h"

namespace tfkeep {
using namespace kernels;

namespace {

template <class Float>
void scale(const Tensor& tensor, double factor, const Tensor& result) {
  const std::size_t size = dtype_size(tensor.dtype());
  const bool converts = tensor.dtype() != dtype_of<Float>();
  run_ranges(tensor.element_count(), 2 * size, [&](std::size_t begin, std::size_t end) {
    Float scratch[block_elements];
    const auto rounded = static_cast<Float>(factor);
    for (std::size_t first = begin; first < end; first += block_elements) {
      const std::size_t count = std::min(block_elements, end - first);
      const Float* values = numbers_at(tensor, first, count, scratch);
      std::byte* stored = result.mutable_bytes().data() + first * size;
      Float* scaled = converts ? scratch : reinterpret_cast<Float*>(stored);
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i) scaled[i] = values[i] * rounded;
      if (converts) store_numbers(scratch, count, result.dtype(), stored);
    }
  });
}

/// Moves the finite elements at or beyond a bound into the counts of infinities.
void recount_beyond(const Tensor& tensor, double lower, double upper, Statistics& found) {
  double scratch[block_elements];
  for (std::size_t first = 0; first < tensor.element_count(); first += block_elements) {
    const std::size_t count = std::min(block_elements, tensor.element_count() - first);
    for (const double value : std::span(numbers_at(tensor, first, count, scratch), count)) {
      if (!std::isfinite(value) || !(value <= lower || value >= upper)) continue;
      --(value < 0 ? found.negative : value > 0 ? found.positive : found.zero);
      ++(value <= lower ? found.negative_infinity : found.positive_infinity);
    }
  }
}

}  // namespace

Clipped clip_by_global_norm(const std::vector<Tensor>& tensors, double clip_norm,
                            std::optional<double> use_norm) {
  constexpr std::string_view op = "clip_by_global_norm";
  const TraceSpan span("tfkeep clip_by_global_norm");
  if (!(clip_norm >= 0)) refuse(op, "clip_norm must be at least 0, not {}", clip_norm);
  std::vector<const Tensor*> listed;
  std::size_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    if (dtype_kind(tensor.dtype()) != DTypeKind::Float)
      refuse(op, "got {}, and takes only floats", describe(tensor));
    listed.push_back(&tensor);
    bytes += 2 * tensor.byte_count();
  }
  if (!use_norm) {
    const std::vector<double> squares = cpu_squared_norms(listed);
    use_norm = std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
  }
  const double factor = clipping_factor(*use_norm, clip_norm);
  Clipped clipped{.global_norm = *use_norm};
  for (const Tensor& tensor : tensors)
    clipped.tensors.push_back(new_result(tensor.dtype(), tensor.shape()));
  run_tasks(tensors.size(), bytes, [&](std::size_t i) {
    (fits_float(tensors[i].dtype()) ? scale<float> : scale<double>)(tensors[i], factor,
                                                                    clipped.tensors[i]);
  });
  return clipped;
}

Tensor health_pill(const Tensor& tensor, double lower_bound, double upper_bound) {
  if (tensor.holds_strings() || parts_of(tensor.dtype()) != 1) {
    refuse("health_pill", "got {}, and takes only real numbers", describe(tensor));
  }
  Statistics found = statistics_of(tensor);
  if (found.min <= lower_bound || found.max >= upper_bound)
    recount_beyond(tensor, lower_bound, upper_bound, found);
  std::vector<double> pill{1};
  for (const std::uint64_t count :
       {found.element_count, found.nan, found.negative_infinity, found.negative, found.zero,
        found.positive, found.positive_infinity}) {
    pill.push_back(static_cast<double>(count));
  }
  pill.insert(pill.end(),
              {found.min, found.max, found.mean, found.variance(),
               static_cast<double>(tensor.dtype()), static_cast<double>(tensor.shape().rank())});
  for (const std::int64_t size : tensor.shape().sizes()) pill.push_back(static_cast<double>(size));
  return Tensor::copy_of(pill);
}

double timestamp() noexcept { return unix_seconds_now(); }

}  // namespace tfkeep
