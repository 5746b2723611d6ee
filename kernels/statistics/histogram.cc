#include <tfkeep/error.h>
#include <tfkeep/histogram.h>
#include <tfkeep/runtime.h>
#include <tfkeep/trace.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/simd.h"
#include "base/threads/parallel.h"
#include "kernels/statistics/histogram_limits.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/statistics/histogram.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tfkeep::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Each of these takes a multiple of 64 values.

/// Widens `range`, a least and a greatest value, by the finite values.
template <class Float>
HWY_INLINE void widen(const Float* values, std::size_t count, Float* range) {
  const hn::ScalableTag<Float> tag;
  auto least = hn::Set(tag, range[0]);
  auto greatest = hn::Set(tag, range[1]);
  const auto above_all = hn::Set(tag, std::numeric_limits<Float>::infinity());
  for (std::size_t i = 0; i < count; i += hn::Lanes(tag)) {
    const auto value = hn::LoadU(tag, values + i);
    const auto finite = hn::Lt(hn::Abs(value), above_all);
    least = hn::Min(least, hn::IfThenElse(finite, value, above_all));
    greatest = hn::Max(greatest, hn::IfThenElse(finite, value, hn::Neg(above_all)));
  }
  range[0] = hn::GetLane(hn::MinOfLanes(tag, least));
  range[1] = hn::GetLane(hn::MaxOfLanes(tag, greatest));
}

/// Gives each value's bucket, by TensorFlow 2's arithmetic; `buckets` for one that is not finite.
template <class Float>
HWY_INLINE void divide(const Float* values, std::size_t count, double least, double width,
                       double buckets, std::int32_t* slots) {
  const hn::ScalableTag<double> tag;
  const hn::Rebind<std::int32_t, decltype(tag)> slot_tag;
  for (std::size_t i = 0; i < count; i += hn::Lanes(tag)) {
    auto value = hn::Zero(tag);
    if constexpr (std::is_same_v<Float, float>) {
      value = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, decltype(tag)>(), values + i));
    } else {
      value = hn::LoadU(tag, values + i);
    }
    const auto finite = hn::Lt(hn::Abs(value), hn::Set(tag, HUGE_VAL));
    const auto place = hn::Div(hn::Sub(value, hn::Set(tag, least)), hn::Set(tag, width));
    const auto slot = hn::IfThenElse(
        finite, hn::Clamp(place, hn::Zero(tag), hn::Set(tag, buckets - 1)), hn::Set(tag, buckets));
    hn::StoreU(hn::DemoteTo(slot_tag, slot), slot_tag, slots + i);
  }
}

void widen_floats(const float* values, std::size_t count, float* range) {
  widen(values, count, range);
}
void widen_doubles(const double* values, std::size_t count, double* range) {
  widen(values, count, range);
}
void divide_floats(const float* values, std::size_t count, double least, double width,
                   double buckets, std::int32_t* slots) {
  divide(values, count, least, width, buckets, slots);
}
void divide_doubles(const double* values, std::size_t count, double least, double width,
                    double buckets, std::int32_t* slots) {
  divide(values, count, least, width, buckets, slots);
}

}  // namespace tfkeep::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep {
using namespace kernels;

namespace {

constexpr std::size_t group_size = 64;
constexpr std::size_t block_size = 1024;
constexpr std::size_t piece_size = 64 * block_size;

auto widen_function(float /*type*/) { return TFKEEP_SIMD_DISPATCH(widen_floats); }
auto widen_function(double /*type*/) { return TFKEEP_SIMD_DISPATCH(widen_doubles); }
auto divide_function(float /*type*/) { return TFKEEP_SIMD_DISPATCH(divide_floats); }
auto divide_function(double /*type*/) { return TFKEEP_SIMD_DISPATCH(divide_doubles); }

std::size_t worker_count(std::size_t values) {
  return std::clamp<std::size_t>(values / (2 * piece_size), 1, buffered_worker_count());
}

/// Calls visit(block, count, worker) over all `values`, with NaNs added to fill the last group.
template <class Float, class Visit>
void for_blocks(std::span<const Float> values, std::size_t workers, Visit visit) {
  const std::size_t whole = values.size() / group_size * group_size;
  parallel_for((whole + piece_size - 1) / piece_size, workers,
               [&](std::size_t piece, std::size_t worker) {
                 const std::size_t end = std::min(whole, (piece + 1) * piece_size);
                 for (std::size_t at = piece * piece_size; at < end; at += block_size) {
                   visit(values.data() + at, std::min(block_size, end - at), worker);
                 }
               });
  Float last[group_size];
  std::fill(std::copy(values.begin() + whole, values.end(), last), std::end(last), NAN);
  visit(last, group_size, 0);
}

/// One worker's findings. Neighbouring values often share a slot, so each has several counters.
template <class Float>
struct alignas(128) Tally {
  static constexpr std::size_t ways = 4;

  template <class SlotOf>
  void add(std::size_t count, SlotOf slot_of) {
    std::uint64_t* const counts = counters.data();
    for (std::size_t i = 0; i < count; i += ways) {
#pragma GCC unroll 4
      for (std::size_t way = 0; way < ways; ++way) ++counts[slot_of(i + way) * ways + way];
    }
  }

  Float range[2] = {INFINITY, -INFINITY};
  std::vector<std::uint64_t> counters;
};

template <class Float>
class Tallies {
 public:
  Tallies(std::span<const Float> values, std::size_t slots)
      : values_(values), slots_(slots), tallies_(worker_count(values.size())) {
    // The spare counters keep two workers' off one cache line.
    for (auto& tally : tallies_) tally.counters.resize(slots * Tally<Float>::ways + 16);
  }

  template <class Visit>
  void pass(Visit visit) {
    for_blocks(values_, tallies_.size(), [&](const Float* block, std::size_t count, auto worker) {
      visit(block, count, tallies_[worker]);
    });
  }

  /// The least and the greatest finite value; zeros if there is none.
  [[nodiscard]] std::pair<double, double> range() const {
    double least = HUGE_VAL;
    double greatest = -HUGE_VAL;
    for (const auto& tally : tallies_) {
      least = std::min<double>(least, tally.range[0]);
      greatest = std::max<double>(greatest, tally.range[1]);
    }
    if (least > greatest) return {0, 0};
    return {least + 0.0, greatest + 0.0};  // Which zero wins must not depend on the order.
  }

  /// The counts of all slots but the last, which is for values that are not finite.
  [[nodiscard]] Histogram totals() const {
    Histogram total{.counts = std::vector<double>(slots_ - 1), .left_out = values_.size()};
    for (const auto& tally : tallies_) {
      for (std::size_t i = 0; i < total.counts.size() * Tally<Float>::ways; ++i) {
        total.counts[i / Tally<Float>::ways] += static_cast<double>(tally.counters[i]);
        total.left_out -= tally.counters[i];
      }
    }
    return total;
  }

 private:
  std::span<const Float> values_;
  std::size_t slots_;
  std::vector<Tally<Float>> tallies_;
};

template <class Float>
Histogram count_equal(std::span<const Float> values, std::size_t bucket_count,
                      std::vector<double> ends) {
  Tallies<Float> tallies(values, bucket_count + 1);
  if (ends.empty()) {
    const auto widen = widen_function(Float{});
    tallies.pass([&](auto* block, auto count, auto& tally) { widen(block, count, tally.range); });
  }
  const auto [least, greatest] = ends.empty() ? tallies.range() : std::pair(ends[0], ends[1]);

  if (std::isinf(greatest - least)) {
    std::vector<Float> halves(values.begin(), values.end());
    for (Float& value : halves) value /= 2;
    for (double& end : ends) end /= 2;
    Histogram histogram = count_equal<Float>(halves, bucket_count, ends);
    for (double& edge : histogram.edges) edge *= 2;
    return histogram;
  }

  const auto buckets = static_cast<double>(bucket_count);
  const double width = (greatest - least) / buckets;
  const auto divide = divide_function(Float{});
  tallies.pass([&, from = least](auto* block, auto count, auto& tally) {
    std::int32_t slots[block_size];
    divide(block, count, from, width > 0 ? width : 1, buckets, slots);
    tally.add(count, [&](std::size_t i) { return static_cast<std::uint32_t>(slots[i]); });
  });

  Histogram histogram = tallies.totals();
  if (width == 0) std::swap(histogram.counts.front(), histogram.counts.back());
  for (std::size_t i = 0; i < bucket_count; ++i) {
    histogram.edges.push_back(std::min(least + width * static_cast<double>(i), greatest));
  }
  histogram.edges.push_back(greatest);
  return histogram;
}

template <class Float, class SlotOf, class BucketOf>
Histogram count_at_limits(std::span<const Float> values, std::span<const double> limits,
                          std::size_t slot_count, SlotOf slot_of, BucketOf bucket_of) {
  Tallies<Float> tallies(values, slot_count);
  const auto widen = widen_function(Float{});
  tallies.pass([&](auto* block, auto count, auto& tally) {
    widen(block, count, tally.range);
    tally.add(count, [=](std::size_t i) { return slot_of(block[i]); });
  });
  const Histogram by_slot = tallies.totals();
  std::vector<double> counts(limits.size() + 1);
  for (std::uint32_t slot = 0; slot < by_slot.counts.size(); ++slot) {
    counts[bucket_of(slot)] += by_slot.counts[slot];
  }

  const auto [least, greatest] = tallies.range();
  Histogram histogram{.edges = {least}, .left_out = by_slot.left_out};
  const std::size_t last = bucket_among(limits, greatest);
  for (std::size_t bucket = bucket_among(limits, least); bucket <= last; ++bucket) {
    if (bucket < last && counts[bucket] == 0 && counts[bucket + 1] == 0) continue;
    histogram.counts.push_back(counts[bucket]);
    histogram.edges.push_back(bucket < last ? limits[bucket] : greatest);
  }
  return histogram;
}

}  // namespace

Buckets::Buckets(Kind kind, std::size_t count, std::vector<double> limits)
    : kind_(kind), count_(count), limits_(std::move(limits)) {
  if (count == 0 || count > 1'000'000) {
    throw Error(ErrorCode::InvalidArgument, "a histogram has from 1 to 1,000,000 buckets");
  }
  for (std::size_t i = 0; i < limits_.size(); ++i) {
    if (!std::isfinite(limits_[i]) || (i > 0 && limits_[i] <= limits_[i - 1])) {
      throw Error(ErrorCode::InvalidArgument, "bucket limits must be finite and increasing");
    }
  }
}

Buckets Buckets::equal(std::size_t count) { return {Kind::Equal, count, {}}; }

Buckets Buckets::between(double least, double greatest, std::size_t count) {
  return {Kind::Equal, count, {least, greatest}};
}

Buckets Buckets::exponential() { return {Kind::Exponential, ExponentialLimits::bucket_count, {}}; }

Buckets Buckets::at(std::vector<double> limits) {
  const std::size_t count = limits.size() + 1;
  return {Kind::Given, count, std::move(limits)};
}

template <class Float>
Histogram Buckets::count_values(std::span<const Float> values) const {
  const TraceSpan span("tfkeep histogram");
  if (kind_ == Kind::Equal) return count_equal(values, count_, limits_);
  if (kind_ == Kind::Given) {
    return count_at_limits(
        values, limits_, count_ + 1, [this](Float value) { return bucket_among(limits_, value); },
        std::identity{});
  }
  const ExponentialLimits* const table = &ExponentialLimits::get();
  return count_at_limits(
      values, table->limits(), ExponentialLimits::slot_count,
      [table](Float value) { return table->slot_of(value); }, ExponentialLimits::bucket_of);
}

Histogram Buckets::count(std::span<const float> values) const { return count_values(values); }

Histogram Buckets::count(std::span<const double> values) const { return count_values(values); }

}  // namespace tfkeep
#endif
