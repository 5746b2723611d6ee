#include "kernels/statistics/histogram_limits.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tfkeep::kernels {

std::uint32_t bucket_among(std::span<const double> limits, double value) {
  if (!std::isfinite(value)) return static_cast<std::uint32_t>(limits.size() + 1);
  return static_cast<std::uint32_t>(std::upper_bound(limits.begin(), limits.end(), value) -
                                    limits.begin());
}

const ExponentialLimits& ExponentialLimits::get() {
  // Never destroyed, so that a program may log while it exits.
  static const auto* const limits = new ExponentialLimits;
  return *limits;
}

ExponentialLimits::ExponentialLimits() : limits_{0}, table_(std::size_t{1} << (32 - slot_shift)) {
  double limit = 1e-12;
  while (limit < 1e20) {
    limits_.insert(limits_.end(), {limit, -limit});
    limit *= 1.1;
  }
  std::sort(limits_.begin(), limits_.end());

  const auto searched_slot = [&](std::uint32_t bits) {
    const auto value = std::bit_cast<float>(bits);
    if (!std::isfinite(value)) return slot_count - 1;
    const std::uint32_t bucket = bucket_among(limits_, value);
    return std::signbit(value) ? 2 * bucket_count - 1 - bucket : bucket;
  };
  constexpr std::uint32_t cell_size = 1U << slot_shift;
  for (std::uint32_t cell = 0; cell < table_.size(); ++cell) {
    const std::uint32_t first = cell << slot_shift;
    const std::uint32_t slot = searched_slot(first);
    const auto in_slot = [&](std::uint32_t offset) {
      return searched_slot(first + offset) == slot;
    };
    const std::uint32_t below_limit =
        in_slot(cell_size - 1)
            ? cell_size
            : *std::ranges::partition_point(std::views::iota(0U, cell_size), in_slot);
    table_[cell] = (slot << slot_shift) + (cell_size - below_limit) - first;
  }
}

std::uint32_t ExponentialLimits::slot_of(double value) const noexcept {
  if (!std::isfinite(value)) return slot_count - 1;
  // Rounding to a float crosses at most one limit.
  std::uint32_t bucket = bucket_of(slot_of(static_cast<float>(std::clamp(value, -1e30, 1e30))));
  if (bucket > 0 && value < limits_[bucket - 1]) --bucket;
  if (bucket < limits_.size() && value >= limits_[bucket]) ++bucket;
  return bucket;
}

}  // namespace tfkeep::kernels
