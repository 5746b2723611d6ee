#pragma once

#include <tfkeep/tensor.h>

#include <cstddef>
#include <optional>

namespace tfkeep {

/// Converts between any numeric dtypes, as `tf.cast` does. Throws InvalidArgument for strings.
///
/// Floats round to nearest, ties to even; float64 reaches the 16-bit types through float32.
/// Overflow gives infinity, or NaN in a type that has none. Integers wrap. A float becomes an
/// integer by truncation, and saturates, with NaN giving 0. A complex number gives its real part.
Tensor cast(const Tensor& tensor, DType dtype);

/// The same into the caller's tensor, which must have as many elements.
void cast_into(const Tensor& tensor, const Tensor& target);

/// The position of the first element of a float tensor that the float type `dtype` cannot hold: one
/// that would overflow, or an infinity or NaN where the type has none.
std::optional<std::size_t> first_overflow(const Tensor& tensor, DType dtype);

}  // namespace tfkeep
