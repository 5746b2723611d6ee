#include "kernels/ops/indices.h"

#include <tfkeep/cast.h>

#include "kernels/refusal.h"

namespace tfkeep {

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

void require_in_range(std::string_view op, std::span<const std::int64_t> indices,
                      const Shape& shape, std::size_t axis) {
  const auto size = static_cast<std::uint64_t>(shape[axis]);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (static_cast<std::uint64_t>(indices[i]) >= size) {
      refuse(op, "indices[{}] = {} is outside axis {} of the shape {}", i, indices[i], axis,
             shape.to_string());
    }
  }
}

}  // namespace tfkeep
