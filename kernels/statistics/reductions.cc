#include "kernels/statistics/reductions.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "base/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/statistics/reductions.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tfkeep::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class Tag, class Float>
HWY_INLINE auto load_doubles(Tag tag, const Float* values) {
  if constexpr (std::is_same_v<Float, double>) {
    return hn::LoadU(tag, values);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), values));
  }
}

/// Runs a loop on whole vectors, and then again on the rest, one lane at a time.
template <class Lane, class Loop>
HWY_INLINE void in_vectors(std::size_t count, Loop loop) {
  const hn::ScalableTag<Lane> wide;
  const std::size_t whole = count - count % hn::Lanes(wide);
  loop(wide, 0, whole);
  if (whole < count) loop(hn::CappedTag<Lane, 1>(), whole, count);
}

template <class Float>
Survey survey_loop(const Float* values, std::size_t count) {
  Survey found{HUGE_VAL, -HUGE_VAL, 0, 0, 0};
  in_vectors<Float>(count, [&](auto tag, std::size_t begin, std::size_t end) HWY_ATTR {
    auto least = hn::Set(tag, HUGE_VALF);
    auto greatest = hn::Neg(least);
    std::size_t negative = 0;
    std::size_t zero = 0;
    for (std::size_t i = begin; i < end; i += hn::Lanes(tag)) {
      const auto value = hn::LoadU(tag, values + i);
      least = hn::Min(least, value);
      greatest = hn::Max(greatest, value);
      negative += hn::CountTrue(tag, hn::Lt(value, hn::Zero(tag)));
      zero += hn::CountTrue(tag, hn::Eq(value, hn::Zero(tag)));
    }
    found.least = std::min<double>(found.least, hn::GetLane(hn::MinOfLanes(tag, least)));
    found.greatest = std::max<double>(found.greatest, hn::GetLane(hn::MaxOfLanes(tag, greatest)));
    found.negative += negative;
    found.zero += zero;
  });
  in_vectors<double>(count, [&](auto tag, std::size_t begin, std::size_t end) HWY_ATTR {
    auto sum = hn::Zero(tag);
    for (std::size_t i = begin; i < end; i += hn::Lanes(tag))
      sum = hn::Add(sum, load_doubles(tag, values + i));
    found.sum += hn::GetLane(hn::SumOfLanes(tag, sum));
  });
  return found;
}

template <class Float>
double squared_distance_loop(const Float* values, std::size_t count, double centre) {
  double total = 0;
  in_vectors<double>(count, [&](auto tag, std::size_t begin, std::size_t end) HWY_ATTR {
    auto sum = hn::Zero(tag);
    for (std::size_t i = begin; i < end; i += hn::Lanes(tag)) {
      const auto distance = hn::Sub(load_doubles(tag, values + i), hn::Set(tag, centre));
      sum = hn::Add(sum, hn::Mul(distance, distance));
    }
    total += hn::GetLane(hn::SumOfLanes(tag, sum));
  });
  return total;
}

double largest_magnitude_loop(const double* values, std::size_t count) {
  // Without their signs, doubles order as integers do, with the NaNs on top.
  std::int64_t largest = 0;
#pragma omp simd reduction(max : largest)
  for (std::size_t i = 0; i < count; ++i) {
    const std::int64_t bits = std::bit_cast<std::int64_t>(values[i]) & INT64_MAX;
    largest = bits > largest ? bits : largest;
  }
  return std::bit_cast<double>(largest);
}

template <class Float>
void widen_gap_loop(Gap& gap, const Float* before, const Float* after, std::size_t count,
                    double atol, double rtol) {
  in_vectors<double>(count, [&](auto tag, std::size_t begin, std::size_t end) HWY_ATTR {
    const auto infinity = hn::Set(tag, HUGE_VAL);
    auto absolute = hn::Set(tag, gap.absolute);
    auto relative = hn::Set(tag, gap.relative);
    std::size_t unequal = 0;
    std::size_t beyond = 0;
    for (std::size_t i = begin; i < end; i += hn::Lanes(tag)) {
      const auto old = load_doubles(tag, before + i);
      const auto now = load_doubles(tag, after + i);
      auto change = hn::Abs(hn::Sub(now, old));
      auto size = hn::Abs(old);
      const auto ordinary = hn::Lt(change, infinity);
      if (HWY_UNLIKELY(!hn::AllTrue(tag, ordinary))) {
        const auto same = hn::Or(hn::Eq(old, now), hn::And(hn::IsNaN(old), hn::IsNaN(now)));
        change = hn::IfThenElse(ordinary, change, hn::IfThenZeroElse(same, infinity));
        size = hn::IfThenElseZero(ordinary, size);
      }
      const auto changed = hn::Gt(change, hn::Zero(tag));
      absolute = hn::Max(absolute, change);
      relative = hn::Max(relative, hn::IfThenElseZero(changed, hn::Div(change, size)));
      unequal += hn::CountTrue(tag, changed);
      beyond += hn::CountTrue(
          tag, hn::Gt(change, hn::Add(hn::Set(tag, atol), hn::Mul(hn::Set(tag, rtol), size))));
    }
    gap = {hn::GetLane(hn::MaxOfLanes(tag, absolute)), hn::GetLane(hn::MaxOfLanes(tag, relative)),
           gap.unequal + unequal, gap.beyond_tolerance + beyond};
  });
}

/// Counts in single precision, which is several times as fast, up to the first vector that might
/// hold a new maximum or a value at the edge of the tolerance. Returns how far it came.
template <bool has_tolerance>
std::size_t count_plain_changes(Gap& gap, const float* before, const float* after,
                                std::size_t count, double atol, double rtol) {
  constexpr float margin = 1e-6F;  // More than the rounding of any step below.
  const hn::ScalableTag<float> tag;
  const auto below = [&](double value) HWY_ATTR {
    return hn::Set(tag, static_cast<float>(std::min<double>(value, FLT_MAX)) * (1 - margin));
  };
  const auto absolute = below(gap.absolute);
  const auto relative = below(gap.relative);
  std::size_t equal = 0;
  std::size_t beyond = 0;
  std::size_t i = 0;
  for (; i + hn::Lanes(tag) <= count; i += hn::Lanes(tag)) {
    const auto old = hn::LoadU(tag, before + i);
    const auto change = hn::Abs(hn::Sub(hn::LoadU(tag, after + i), old));
    auto is_plain = hn::Lt(change, hn::Min(absolute, hn::Mul(relative, hn::Abs(old))));
    const auto limit = hn::Add(hn::Set(tag, static_cast<float>(atol)),
                               hn::Mul(hn::Set(tag, static_cast<float>(rtol)), hn::Abs(old)));
    if constexpr (has_tolerance) {
      const auto edge = hn::Add(hn::Mul(limit, hn::Set(tag, margin)), hn::Set(tag, FLT_MIN));
      is_plain = hn::And(is_plain, hn::Gt(hn::Abs(hn::Sub(change, limit)), edge));
    }
    const auto same = hn::Eq(change, hn::Zero(tag));
    if (!hn::AllTrue(tag, hn::Or(same, is_plain))) break;
    equal += hn::CountTrue(tag, same);
    if constexpr (has_tolerance) beyond += hn::CountTrue(tag, hn::Gt(change, limit));
  }
  gap.unequal += i - equal;
  gap.beyond_tolerance += has_tolerance ? beyond : i - equal;
  return i;
}

/// With `is_same`, the compiler drops the work of all sums but one.
template <class Float, bool is_same>
Products products_loop(const Float* before, const Float* after, std::size_t count) {
  Products total;
  in_vectors<double>(count, [&](auto tag, std::size_t begin, std::size_t end) HWY_ATTR {
    using Sum = decltype(hn::Zero(tag));
    const auto add = [&](std::size_t i, Sum& olds, Sum& nows, Sum& changes, Sum& both) HWY_ATTR {
      const auto old = load_doubles(tag, before + i);
      const auto now = load_doubles(tag, after + i);
      const auto change = hn::Sub(now, old);
      olds = hn::MulAdd(old, old, olds);
      nows = hn::MulAdd(now, now, nows);
      changes = hn::MulAdd(change, change, changes);
      both = hn::MulAdd(old, now, both);
    };
    // Two sets of sums, so that an addition need not wait for the one before it.
    Sum olds = hn::Zero(tag), nows = olds, changes = olds, both = olds;
    Sum more_olds = olds, more_nows = olds, more_changes = olds, more_both = olds;
    std::size_t i = begin;
    for (; i + 2 * hn::Lanes(tag) <= end; i += 2 * hn::Lanes(tag)) {
      add(i, olds, nows, changes, both);
      add(i + hn::Lanes(tag), more_olds, more_nows, more_changes, more_both);
    }
    if (i < end) add(i, olds, nows, changes, both);
    const auto sum_of = [&](Sum some, Sum more) HWY_ATTR {
      return hn::GetLane(hn::SumOfLanes(tag, hn::Add(some, more)));
    };
    total.before_squared += sum_of(olds, more_olds);
    if constexpr (is_same) return;
    total.after_squared += sum_of(nows, more_nows);
    total.change_squared += sum_of(changes, more_changes);
    total.product += sum_of(both, more_both);
  });
  if constexpr (is_same) total.after_squared = total.product = total.before_squared;
  return total;
}

template <class Float>
Products products_of_any(const Float* before, const Float* after, std::size_t count) {
  return before == after ? products_loop<Float, true>(before, after, count)
                         : products_loop<Float, false>(before, after, count);
}

template <class Float>
void add_scaled_loop(double* sums, const Float* values, std::size_t count, double weight) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) sums[i] += weight * values[i];
}

void divide_loop(double* values, std::size_t count, double divisor) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) values[i] /= divisor;
}

}  // namespace tfkeep::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep::kernels {

Survey survey(std::span<const float> values) {
  return TFKEEP_SIMD_DISPATCH(survey_loop<float>)(values.data(), values.size());
}

Survey survey(std::span<const double> values) {
  return TFKEEP_SIMD_DISPATCH(survey_loop<double>)(values.data(), values.size());
}

double squared_distance(std::span<const float> values, double centre) {
  return TFKEEP_SIMD_DISPATCH(squared_distance_loop<float>)(values.data(), values.size(), centre);
}

double squared_distance(std::span<const double> values, double centre) {
  return TFKEEP_SIMD_DISPATCH(squared_distance_loop<double>)(values.data(), values.size(), centre);
}

double largest_magnitude(std::span<const double> values) {
  return TFKEEP_SIMD_DISPATCH(largest_magnitude_loop)(values.data(), values.size());
}

void widen_gap(Gap& gap, const float* before, const float* after, std::size_t count, double atol,
               double rtol) {
  constexpr std::size_t exact_run = 64;
  const auto count_plain = atol > 0 || rtol > 0 ? TFKEEP_SIMD_DISPATCH(count_plain_changes<true>)
                                                : TFKEEP_SIMD_DISPATCH(count_plain_changes<false>);
  const auto widen_exactly = TFKEEP_SIMD_DISPATCH(widen_gap_loop<float>);
  for (std::size_t at = 0; at < count; at += exact_run) {
    at += count_plain(gap, before + at, after + at, count - at, atol, rtol);
    if (at < count)
      widen_exactly(gap, before + at, after + at, std::min(exact_run, count - at), atol, rtol);
  }
}

void widen_gap(Gap& gap, const double* before, const double* after, std::size_t count, double atol,
               double rtol) {
  TFKEEP_SIMD_DISPATCH(widen_gap_loop<double>)(gap, before, after, count, atol, rtol);
}

Products products_of(const float* before, const float* after, std::size_t count) {
  return TFKEEP_SIMD_DISPATCH(products_of_any<float>)(before, after, count);
}

Products products_of(const double* before, const double* after, std::size_t count) {
  return TFKEEP_SIMD_DISPATCH(products_of_any<double>)(before, after, count);
}

void add_scaled(double* sums, std::span<const float> values, double weight) {
  TFKEEP_SIMD_DISPATCH(add_scaled_loop<float>)(sums, values.data(), values.size(), weight);
}

void add_scaled(double* sums, std::span<const double> values, double weight) {
  TFKEEP_SIMD_DISPATCH(add_scaled_loop<double>)(sums, values.data(), values.size(), weight);
}

void divide(std::span<double> values, double divisor) {
  TFKEEP_SIMD_DISPATCH(divide_loop)(values.data(), values.size(), divisor);
}

}  // namespace tfkeep::kernels
#endif
