#pragma once

#include <tfkeep/tensor.h>

#include <cstdint>
#include <limits>
#include <optional>

namespace tfkeep {

/// TensorFlow's "health pill" of some numbers. Both parts of a complex element count as numbers.
struct Statistics {
  std::uint64_t nan = 0;
  std::uint64_t negative_infinity = 0;
  std::uint64_t negative = 0;
  std::uint64_t zero = 0;
  std::uint64_t positive = 0;
  std::uint64_t positive_infinity = 0;
  /// The row-major position of the first element that is, or holds, a NaN.
  std::optional<std::uint64_t> first_nan;
  std::uint64_t element_count = 0;

  // Of the finite numbers only.
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double mean = std::numeric_limits<double>::quiet_NaN();
  double deviation = std::numeric_limits<double>::quiet_NaN();  ///< Divides by n, not n - 1.

  [[nodiscard]] std::uint64_t finite() const noexcept { return negative + zero + positive; }
  [[nodiscard]] std::uint64_t infinite() const noexcept {
    return negative_infinity + positive_infinity;
  }
  [[nodiscard]] double variance() const noexcept { return deviation * deviation; }
  /// Euclidean.
  [[nodiscard]] double norm() const noexcept;

  /// Takes in the statistics of the elements that follow these.
  void append(const Statistics& later);
};

/// Computed in double, on all cores if the tensor is large. Throws InvalidArgument for strings.
Statistics statistics_of(const Tensor& tensor);

/// An element is beyond tolerance if |after - before| > absolute + relative * |before|.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

/// NaN equals NaN. Any other change to or from NaN or infinity is infinite, and so is a relative
/// change from 0. Both parts of a complex element count as numbers.
struct Change {
  std::uint64_t unequal = 0;
  std::uint64_t beyond_tolerance = 0;
  double max_absolute = 0;
  double max_relative = 0;

  /// Sums over the numbers that are finite on both sides. No square of a double overflows them.
  struct Sums {
    long double before_squared = 0;
    long double after_squared = 0;
    long double change_squared = 0;
    long double product = 0;
    /// Whether a number has changed to or from NaN or infinity.
    bool has_infinite_change = false;

    void append(const Sums& later);
  };
  Sums sums;

  /// |after - before| / |before|, in the Euclidean norm. 0 if nothing has changed.
  [[nodiscard]] double relative_l2() const noexcept;
  /// Of the angle between the two. NaN after an infinite change, and absent if a side is all zeros.
  [[nodiscard]] std::optional<double> cosine() const noexcept;

  void append(const Change& later);
};

/// Compares the values of two tensors with as many elements, exactly, whatever their dtypes.
/// Unequal strings are beyond any tolerance, and have no size of change.
Change change_between(const Tensor& before, const Tensor& after, Tolerance tolerance = {});

}  // namespace tfkeep
