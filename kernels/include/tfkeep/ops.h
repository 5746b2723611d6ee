#pragma once

// Tensor ops on the CPU, with the names and meaning of TensorFlow's. Each returns new tensors and
// leaves its inputs alone. Unfit input throws InvalidArgument, naming the op and the shapes. An
// axis may count from the end, as -1; an index may not. Indices are int32 or int64.

#include <tfkeep/cast.h>
#include <tfkeep/tensor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tfkeep {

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

}  // namespace tfkeep
