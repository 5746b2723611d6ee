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

template <class Float>
void compare_numbers(Gap& gap, const Tensor& before, const Tensor& after, Tolerance tolerance) {
  Float old[block_elements];
  Float now[block_elements];
  const std::size_t total = before.element_count() * parts_of(before.dtype());
  for (std::size_t first = 0; first < total; first += block_elements) {
    const std::size_t count = std::min(block_elements, total - first);
    widen_gap(gap, numbers_at(before, first, count, old), numbers_at(after, first, count, now),
              count, tolerance.absolute, tolerance.relative);
  }
}

/// A double cannot tell large integers apart; a long double holds all 64 bits.
void compare_wide_integers(Gap& gap, const Tensor& before, const Tensor& after,
                           Tolerance tolerance) {
  const auto exact = [](const Tensor& tensor, std::size_t index) -> long double {
    if (tensor.dtype() == DType::Int64) return load<std::int64_t>(&tensor.bytes()[8 * index]);
    if (tensor.dtype() == DType::UInt64) return load<std::uint64_t>(&tensor.bytes()[8 * index]);
    double scratch = 0;
    return *numbers_at(tensor, index, 1, &scratch);
  };
  for (std::size_t index = 0; index < before.element_count(); ++index) {
    const long double old = exact(before, index);
    const auto change = static_cast<double>(std::abs(exact(after, index) - old));
    if (change == 0) continue;
    const double size = std::isfinite(change) ? std::abs(static_cast<double>(old)) : 0;
    const double amount = std::isnan(change) ? HUGE_VAL : change;
    gap = {
        std::max(gap.absolute, amount), std::max(gap.relative, amount / size), gap.unequal + 1,
        gap.beyond_tolerance + (amount > tolerance.absolute + tolerance.relative * size ? 1 : 0)};
  }
}

}  // namespace

void Change::append(const Change& later) {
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
  if (before.dtype() == after.dtype() && text_of(before.bytes()) == text_of(after.bytes()))
    return {};
  if (parts_of(before.dtype()) != parts_of(after.dtype())) {
    return change_between(cast(before, DType::Complex128), cast(after, DType::Complex128),
                          tolerance);
  }

  Gap gap;
  if (is_wide_integer(before.dtype()) || is_wide_integer(after.dtype())) {
    compare_wide_integers(gap, before, after, tolerance);
  } else if (fits_float(before.dtype()) && fits_float(after.dtype())) {
    compare_numbers<float>(gap, before, after, tolerance);
  } else {
    compare_numbers<double>(gap, before, after, tolerance);
  }
  return {gap.unequal, gap.beyond_tolerance, gap.absolute, gap.relative};
}

}  // namespace tfkeep
