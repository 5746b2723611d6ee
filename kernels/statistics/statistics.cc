#include <tfkeep/statistics.h>

#include <tfkeep/runtime.h>
#include <tfkeep/trace.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/threads/parallel.h"
#include "kernels/cast/blocks.h"
#include "kernels/statistics/reductions.h"

namespace tfkeep {
using namespace kernels;

namespace {

// Longer than a block, because joining two results costs several roots and divisions.
constexpr std::size_t run_length = 4 * block_elements;
constexpr std::size_t numbers_per_task = 64 * run_length;

template <class Float>
void describe_finite(std::span<const Float> values, const Survey& found, Statistics& result) {
  const auto count = static_cast<double>(values.size());
  result.negative = found.negative;
  result.zero = found.zero;
  result.positive = values.size() - found.negative - found.zero;
  result.min = found.least;
  result.max = found.greatest;
  const double largest = std::max(-found.least, found.greatest);
  if (largest == 0 || (largest > 1e-100 && largest < 1e100)) {
    result.mean = std::clamp(found.sum / count, found.least, found.greatest);
    result.deviation = std::sqrt(squared_distance(values, result.mean) / count);
    return;
  }
  // The squares, or even the sum, would leave a double's range.
  std::vector<double> scaled(values.begin(), values.end());
  divide(scaled, largest);
  const double mean = survey(scaled).sum / count;
  result.mean = mean * largest;
  result.deviation = std::sqrt(squared_distance(scaled, mean) / count) * largest;
}

template <class Float>
Statistics describe(std::span<const Float> values, std::size_t parts) {
  Statistics result{.element_count = values.size() / parts};
  if (const Survey found = survey(values); std::isfinite(found.sum)) {
    describe_finite(values, found, result);
    return result;
  }
  Float finite[run_length];
  std::size_t count = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) {
      finite[count++] = values[i];
    } else if (std::isinf(values[i])) {
      ++(values[i] < 0 ? result.negative_infinity : result.positive_infinity);
    } else if (result.nan++ == 0) {
      result.first_nan = i / parts;
    }
  }
  const std::span<const Float> rest(finite, count);
  if (count > 0) describe_finite(rest, survey(rest), result);
  return result;
}

template <class Float>
Statistics describe_range(const Tensor& tensor, std::size_t begin, std::size_t end) {
  Statistics result;
  Float scratch[run_length];
  for (std::size_t first = begin; first < end; first += run_length) {
    const std::size_t count = std::min(run_length, end - first);
    result.append(describe<Float>({numbers_at(tensor, first, count, scratch), count},
                                  parts_of(tensor.dtype())));
  }
  return result;
}

}  // namespace

double Statistics::norm() const noexcept {
  return finite() == 0 ? 0 : std::hypot(mean, deviation) * std::sqrt(static_cast<double>(finite()));
}

void Statistics::append(const Statistics& later) {
  if (finite() == 0) {
    mean = later.mean;
    deviation = later.deviation;
  } else if (later.finite() > 0) {
    // Chan's formula, on deviations rather than their squares so that it cannot overflow.
    const auto total = static_cast<double>(finite() + later.finite());
    const double ours = static_cast<double>(finite()) / total;
    const double theirs = static_cast<double>(later.finite()) / total;
    const double half_step = later.mean / 2 - mean / 2;
    deviation = std::hypot(deviation * std::sqrt(ours), later.deviation * std::sqrt(theirs),
                           half_step * (2 * std::sqrt(ours * theirs)));
    mean = mean + half_step * theirs + half_step * theirs;
  }
  if (!first_nan && later.first_nan) first_nan = element_count + *later.first_nan;
  element_count += later.element_count;
  nan += later.nan;
  negative_infinity += later.negative_infinity;
  negative += later.negative;
  zero += later.zero;
  positive += later.positive;
  positive_infinity += later.positive_infinity;
  min = std::min(min, later.min);
  max = std::max(max, later.max);
}

Statistics statistics_of(const Tensor& tensor) {
  const TraceSpan span("tfkeep statistics");
  const std::size_t count =
      tensor.bytes().empty() ? 0 : tensor.element_count() * parts_of(tensor.dtype());
  const auto describe_part =
      fits_float(tensor.dtype()) ? describe_range<float> : describe_range<double>;
  std::vector<Statistics> parts((count + numbers_per_task - 1) / numbers_per_task);
  parallel_for(parts.size(), thread_count(), [&](std::size_t task, std::size_t) {
    parts[task] = describe_part(tensor, task * numbers_per_task,
                                std::min(count, (task + 1) * numbers_per_task));
  });
  Statistics result;
  for (const Statistics& part : parts) result.append(part);
  return result;
}

}  // namespace tfkeep
