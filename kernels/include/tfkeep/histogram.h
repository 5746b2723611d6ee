#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tfkeep {

/// Bucket i holds the counts[i] values from edges[i] up to edges[i + 1]. The outer edges are the
/// least and the greatest value.
struct Histogram {
  std::vector<double> edges;
  std::vector<double> counts;
  std::uint64_t left_out = 0;  ///< NaNs and infinities, which no bucket holds.
};

/// How to divide values into buckets.
class Buckets {
 public:
  /// `count` buckets of equal width, as in TensorFlow 2. If the values are all equal the last holds
  /// them; if there are none, every edge is 0. Throws InvalidArgument past a million, or for none.
  static Buckets equal(std::size_t count = 30);
  /// The same over a given range, so that the counts of several runs of values can be added up.
  /// Values beyond it count in the outer buckets.
  static Buckets between(double least, double greatest, std::size_t count);
  /// TensorFlow 1's limits, which are also PyTorch's default: each is 10% beyond the last, from
  /// 1e-12 to 1e20 on both sides of 0.
  static Buckets exponential();
  /// Buckets that meet at `limits`, with one more at each end; a value at a limit counts above it.
  /// Throws InvalidArgument unless the limits are finite and increasing.
  static Buckets at(std::vector<double> limits);

  /// Counts `values`, on all cores if they are many. With limits rather than equal widths, empty
  /// buckets at the ends are dropped and empty neighbours are joined.
  [[nodiscard]] Histogram count(std::span<const float> values) const;
  [[nodiscard]] Histogram count(std::span<const double> values) const;

 private:
  enum class Kind { Equal, Exponential, Given };
  Buckets(Kind kind, std::size_t count, std::vector<double> limits);
  template <class Float>
  Histogram count_values(std::span<const Float> values) const;

  Kind kind_;
  std::size_t count_;
  std::vector<double> limits_;
};

}  // namespace tfkeep
