#pragma once

// Tensor ops on the CPU, with the names and meaning of TensorFlow's. Each returns new tensors and
// leaves its inputs alone. Unfit input throws InvalidArgument, naming the op and the shapes. An
// axis may count from the end, as -1; an index may not. Indices are int32 or int64.

#include <tfkeep/cast.h>
#include <tfkeep/tensor.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

namespace tfkeep {

// These move elements, of any dtype.

/// Axis i of the result is axis permutation[i] of `tensor`; without one, the axes are reversed.
Tensor transpose(const Tensor& tensor,
                 const std::optional<std::vector<std::int64_t>>& permutation = {},
                 bool conjugate = false);

/// Repeats the tensor multiples[i] times along each axis i.
Tensor tile(const Tensor& tensor, const std::vector<std::int64_t>& multiples);

/// sizes[i] indices from begin[i] on, along each axis i. A size of -1 takes all that remain.
Tensor slice(const Tensor& tensor, const std::vector<std::int64_t>& begin,
             const std::vector<std::int64_t>& sizes);

/// Joins tensors that differ at most in the size of `axis`.
Tensor concat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

/// The reverse of stack(). `count`, if given, must be the size of the axis.
std::vector<Tensor> unstack(const Tensor& tensor, std::int64_t axis = 0,
                            std::optional<std::int64_t> count = {});

/// The slices at `indices` along `axis`, which the shape of `indices` replaces.
Tensor gather(const Tensor& tensor, const Tensor& indices, std::int64_t axis = 0);

struct Unique {
  Tensor values;   ///< In order of first appearance.
  Tensor indices;  ///< Where in `values` each element of the input is.
  Tensor counts;   ///< How often each value appears; only from unique_with_counts().
};

/// The distinct elements of a vector. Each NaN is distinct, and -0 equals 0.
Unique unique(const Tensor& vector, DType index_dtype = DType::Int32);
Unique unique_with_counts(const Tensor& vector, DType index_dtype = DType::Int32);

/// A copy of `tensor` with some slices replaced. The last axis of `indices`, of size K, holds
/// coordinates on the first K axes; `updates` has the other axes of `indices`, then those of
/// `tensor` after K. Entries apply in order, so the last for a slice wins.
Tensor tensor_scatter_nd_update(const Tensor& tensor, const Tensor& indices, const Tensor& updates);

// These compute, with integers of 8 to 64 bits, which wrap, and floats of 16 to 64 bits. Operands
// have one dtype.

/// As tensor_scatter_nd_update(). These two also take complex numbers.
Tensor tensor_scatter_nd_add(const Tensor& tensor, const Tensor& indices, const Tensor& updates);
Tensor tensor_scatter_nd_sub(const Tensor& tensor, const Tensor& indices, const Tensor& updates);
/// A value stays unless its update is strictly beyond it, so a NaN neither comes nor goes.
Tensor tensor_scatter_nd_min(const Tensor& tensor, const Tensor& indices, const Tensor& updates);
Tensor tensor_scatter_nd_max(const Tensor& tensor, const Tensor& indices, const Tensor& updates);

/// Sums products over a_axes[i] paired with b_axes[i], which must be equal in size. The result has
/// the other axes of `a`, then those of `b`. Also takes complex numbers. 16-bit floats are summed
/// in float32.
Tensor tensordot(const Tensor& a, const Tensor& b, const std::vector<std::int64_t>& a_axes,
                 const std::vector<std::int64_t>& b_axes);
/// Pairs the last `axes` axes of `a` with the first of `b`: 1 is a matrix product, 0 an outer one.
Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t axes);

/// x / y rounded towards 0. Broadcasts as NumPy does. An integer divisor of 0 is refused.
Tensor truncatediv(const Tensor& x, const Tensor& y);
/// The remainder, with the sign of x; for floats, fmod().
Tensor truncatemod(const Tensor& x, const Tensor& y);

/// The coordinates in `shape` of row-major positions: [rank] for a scalar, [rank, n] for a vector.
Tensor unravel_index(const Tensor& indices, const Shape& shape);

struct Clipped {
  std::vector<Tensor> tensors;
  /// Before clipping.
  double global_norm = 0;
};

/// Scales float tensors by one factor, down to the joint Euclidean norm `clip_norm`. The norm is
/// summed in double, unless `use_norm` gives it. If it is not finite, every element becomes NaN.
Clipped clip_by_global_norm(const std::vector<Tensor>& tensors, double clip_norm,
                            std::optional<double> use_norm = {});

/// The float64 vector of TensorFlow's DebugNumericSummary: 1; the number of elements; how many are
/// NaN, -inf, negative, zero, positive and +inf; the least, greatest, mean and variance of the
/// finite ones; the dtype's number; the rank; the sizes. Elements at or beyond a bound count as
/// infinite, and still enter the mean. Takes any real dtype.
Tensor health_pill(const Tensor& tensor,
                   double lower_bound = -std::numeric_limits<double>::infinity(),
                   double upper_bound = std::numeric_limits<double>::infinity());

/// Seconds since the Unix epoch.
double timestamp() noexcept;

}  // namespace tfkeep
