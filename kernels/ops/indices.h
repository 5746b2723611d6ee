#pragma once

#include <tfkeep/tensor.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace tfkeep::kernels {

/// Refuses any dtype but int32 and int64.
void require_index_type(std::string_view op, DType dtype);

/// `indices` as aligned int64: itself, or a copy.
Tensor wide_indices(std::string_view op, const Tensor& indices);

/// Where the first index is that is negative or at least `size`; the end if none is.
std::size_t first_outside(std::span<const std::int64_t> indices, std::uint64_t size);

/// Refuses the first index that is not one of that axis of `shape`.
void require_in_range(std::string_view op, std::span<const std::int64_t> indices,
                      const Shape& shape, std::size_t axis);

}  // namespace tfkeep::kernels
