#pragma once

// Vector loops over short runs of numbers, for statistics, comparison and averaging.

#include <cstddef>
#include <span>

namespace tfkeep::kernels {

/// Meaningful only if `sum` is finite: the caller takes NaNs and infinities out and asks again.
struct Survey {
  double least;
  double greatest;
  double sum;
  std::size_t negative;
  std::size_t zero;
};
Survey survey(std::span<const float> values);
Survey survey(std::span<const double> values);

double squared_distance(std::span<const float> values, double centre);
double squared_distance(std::span<const double> values, double centre);

/// NaN if any value is.
double largest_magnitude(std::span<const double> values);

struct Gap {
  double absolute = 0;
  double relative = 0;
  std::size_t unequal = 0;
  std::size_t beyond_tolerance = 0;
};
/// Adds the changes from `before` to `after` to `gap`. NaN equals NaN. Any other change to or from
/// NaN or infinity is infinite, and so is a relative change from 0.
void widen_gap(Gap& gap, const float* before, const float* after, std::size_t count, double atol,
               double rtol);
void widen_gap(Gap& gap, const double* before, const double* after, std::size_t count, double atol,
               double rtol);

/// Meaningful only if all are finite, and none has underflowed.
struct Products {
  double before_squared = 0;
  double after_squared = 0;
  double change_squared = 0;
  double product = 0;
};
Products products_of(const float* before, const float* after, std::size_t count);
Products products_of(const double* before, const double* after, std::size_t count);

/// sums[i] += weight * values[i].
void add_scaled(double* sums, std::span<const float> values, double weight);
void add_scaled(double* sums, std::span<const double> values, double weight);
void divide(std::span<double> values, double divisor);

}  // namespace tfkeep::kernels
