#include "kernels/ops/indices.h"

#include <tfkeep/cast.h>

#include "kernels/ops/refusal.h"

namespace tfkeep::kernels {

void require_index_type(std::string_view op, DType dtype) {
  if (dtype != DType::Int32 && dtype != DType::Int64) {
    refuse(op, "indices are int32 or int64, not {}", dtype_name(dtype));
  }
}

Tensor wide_indices(std::string_view op, const Tensor& indices) {
  require_index_type(op, indices.dtype());
  const bool aligned = reinterpret_cast<std::uintptr_t>(indices.address()) % 8 == 0;
  return indices.dtype() == DType::Int64 && aligned ? indices : cast(indices, DType::Int64);
}

std::size_t first_outside(std::span<const std::int64_t> indices, std::uint64_t size) {
  // The sign bit is set by an index below 0 or above the last. Without a branch, this vectorises.
  const std::int64_t* data = indices.data();
  std::uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
  for (std::size_t i = 0; i < indices.size(); ++i) {
    signs |= static_cast<std::uint64_t>(data[i]) | (size - 1 - static_cast<std::uint64_t>(data[i]));
  }
  if (signs >> 63 == 0) return indices.size();
  std::size_t first = 0;
  while (static_cast<std::uint64_t>(indices[first]) < size) ++first;
  return first;
}

void require_in_range(std::string_view op, std::span<const std::int64_t> indices,
                      const Shape& shape, std::size_t axis) {
  const std::size_t i = first_outside(indices, static_cast<std::uint64_t>(shape[axis]));
  if (i < indices.size()) {
    refuse(op, "indices[{}] = {} is outside axis {} of the shape {}", i, indices[i], axis,
           shape.to_string());
  }
}

}  // namespace tfkeep::kernels
