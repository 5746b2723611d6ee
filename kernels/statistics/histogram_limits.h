#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace tfkeep::kernels {

/// TensorFlow 1's bucket limits, and a table that finds a float's bucket with one load.
///
/// The floats that share their top 13 bits differ by under 10%, so at most one limit lies among
/// them. The table holds what to add to such a float's bits for those top bits to become its slot,
/// with a carry exactly from the limit on.
class ExponentialLimits {
 public:
  static constexpr int slot_shift = 19;
  /// The slots of positive floats are their buckets. Those of negative floats follow in reverse, so
  /// that they too rise with the bits. The last is for NaNs and infinities.
  static constexpr std::uint32_t bucket_count = 1550;
  static constexpr std::uint32_t slot_count = 2 * bucket_count + 1;

  static const ExponentialLimits& get();

  [[nodiscard]] const std::vector<double>& limits() const noexcept { return limits_; }

  [[nodiscard]] std::uint32_t slot_of(float value) const noexcept {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return (bits + table_[bits >> slot_shift]) >> slot_shift;
  }
  [[nodiscard]] std::uint32_t slot_of(double value) const noexcept;

  static constexpr std::uint32_t bucket_of(std::uint32_t slot) {
    return slot < bucket_count ? slot : 2 * bucket_count - 1 - slot;
  }

 private:
  ExponentialLimits();

  std::vector<double> limits_;
  std::vector<std::uint32_t> table_;
};

/// How many of the increasing `limits` are at most `value`; one more than all if it is not finite.
std::uint32_t bucket_among(std::span<const double> limits, double value);

}  // namespace tfkeep::kernels
