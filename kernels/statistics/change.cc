#include <fmt/core.h>
#include <tfkeep/cast.h>
#include <tfkeep/error.h>
#include <tfkeep/statistics.h>

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "kernels/cast/blocks.h"
#include "kernels/statistics/reductions.h"

namespace tfkeep {
using namespace kernels;

namespace {

bool is_wide_integer(DType dtype) { return dtype == DType::Int64 || dtype == DType::UInt64; }

template <class Number>
void add_pair(Change::Sums& sums, Number before, Number after) {
  if (std::isfinite(before) && std::isfinite(after)) {
    const long double old = before;
    const long double now = after;
    sums.append({old * old, now * now, (now - old) * (now - old), old * now});
  } else if (before != after && !(std::isnan(before) && std::isnan(after))) {
    sums.has_infinite_change = true;
  }
}

template <class Float>
void add_block(Change::Sums& sums, const Float* before, const Float* after, std::size_t count) {
  const Products found = products_of(before, after, count);
  // A double holds the square of any float, but not of any double.
  constexpr double tiny = 1e-200;
  const bool may_have_underflowed =
      std::is_same_v<Float, double> && std::min(found.before_squared, found.after_squared) < tiny;
  if (std::isfinite(found.before_squared + found.after_squared + found.change_squared) &&
      !may_have_underflowed) {
    sums.append({found.before_squared, found.after_squared, found.change_squared, found.product});
    return;
  }
  for (std::size_t i = 0; i < count; ++i) add_pair(sums, before[i], after[i]);
}

/// `gap` is null if the two are known to be the same, so that only the sums are needed.
template <class Float>
void compare_numbers(Gap* gap, Change::Sums& sums, const Tensor& before, const Tensor& after,
                     Tolerance tolerance) {
  Float old_scratch[block_elements];
  Float new_scratch[block_elements];
  const std::size_t total = before.element_count() * parts_of(before.dtype());
  for (std::size_t first = 0; first < total; first += block_elements) {
    const std::size_t count = std::min(block_elements, total - first);
    const Float* const old = numbers_at(before, first, count, old_scratch);
    const Float* const now = gap == nullptr ? old : numbers_at(after, first, count, new_scratch);
    if (gap != nullptr) widen_gap(*gap, old, now, count, tolerance.absolute, tolerance.relative);
    add_block(sums, old, now, count);
  }
}

/// A double cannot tell large integers apart; a long double holds all 64 bits.
void compare_wide_integers(Gap& gap, Change::Sums& sums, const Tensor& before, const Tensor& after,
                           Tolerance tolerance) {
  const auto exact = [](const Tensor& tensor, std::size_t index) -> long double {
    if (tensor.dtype() == DType::Int64) return load<std::int64_t>(&tensor.bytes()[8 * index]);
    if (tensor.dtype() == DType::UInt64) return load<std::uint64_t>(&tensor.bytes()[8 * index]);
    double scratch = 0;
    return *numbers_at(tensor, index, 1, &scratch);
  };
  for (std::size_t index = 0; index < before.element_count(); ++index) {
    const long double old = exact(before, index);
    const long double now = exact(after, index);
    add_pair(sums, old, now);
    const auto change = static_cast<double>(std::abs(now - old));
    if (change == 0) continue;
    const double size = std::isfinite(change) ? std::abs(static_cast<double>(old)) : 0;
    const double amount = std::isnan(change) ? HUGE_VAL : change;
    gap = {
        std::max(gap.absolute, amount), std::max(gap.relative, amount / size), gap.unequal + 1,
        gap.beyond_tolerance + (amount > tolerance.absolute + tolerance.relative * size ? 1 : 0)};
  }
}

}  // namespace

void Change::Sums::append(const Sums& later) {
  before_squared += later.before_squared;
  after_squared += later.after_squared;
  change_squared += later.change_squared;
  product += later.product;
  has_infinite_change = has_infinite_change || later.has_infinite_change;
}

double Change::relative_l2() const noexcept {
  if (sums.has_infinite_change) return HUGE_VAL;
  if (sums.change_squared == 0) return 0;
  return static_cast<double>(std::sqrt(sums.change_squared / sums.before_squared));
}

std::optional<double> Change::cosine() const noexcept {
  if (sums.has_infinite_change) return NAN;
  if (sums.before_squared == 0 || sums.after_squared == 0) return std::nullopt;
  const long double norms = std::sqrt(sums.before_squared * sums.after_squared);
  return std::clamp(static_cast<double>(sums.product / norms), -1.0, 1.0);
}

void Change::append(const Change& later) {
  sums.append(later.sums);
  unequal += later.unequal;
  beyond_tolerance += later.beyond_tolerance;
  max_absolute = std::max(max_absolute, later.max_absolute);
  max_relative = std::max(max_relative, later.max_relative);
}

Change change_between(const Tensor& before, const Tensor& after, Tolerance tolerance) {
  const std::size_t count = before.element_count();
  if (after.element_count() != count) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("change_between: the shapes {} and {} differ in size",
                            before.shape().to_string(), after.shape().to_string()));
  }
  if (before.holds_strings() || after.holds_strings()) {
    std::uint64_t unequal = count;
    if (before.holds_strings() && after.holds_strings()) {
      for (std::size_t i = 0; i < count; ++i)
        unequal -= before.strings()[i] == after.strings()[i] ? 1 : 0;
    }
    return {unequal, unequal};
  }
  if (parts_of(before.dtype()) != parts_of(after.dtype())) {
    return change_between(cast(before, DType::Complex128), cast(after, DType::Complex128),
                          tolerance);
  }

  Gap gap;
  Change::Sums sums;
  const bool is_same =
      before.dtype() == after.dtype() && text_of(before.bytes()) == text_of(after.bytes());
  if (!is_same && (is_wide_integer(before.dtype()) || is_wide_integer(after.dtype()))) {
    compare_wide_integers(gap, sums, before, after, tolerance);
  } else if (fits_float(before.dtype()) && fits_float(after.dtype())) {
    compare_numbers<float>(is_same ? nullptr : &gap, sums, before, after, tolerance);
  } else {
    compare_numbers<double>(is_same ? nullptr : &gap, sums, before, after, tolerance);
  }
  return {gap.unequal, gap.beyond_tolerance, gap.absolute, gap.relative, sums};
}

}  // namespace tfkeep
