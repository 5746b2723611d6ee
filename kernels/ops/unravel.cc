#include <tfkeep/ops.h>

#include <tfkeep/trace.h>

#include <limits>

#include "kernels/ops/indices.h"
#include "kernels/ops/refusal.h"
#include "kernels/results.h"
#include "kernels/tasks.h"

namespace tfkeep {
using namespace kernels;

namespace {

template <class Index>
void unravel(std::span<const std::int64_t> positions, const Shape& shape, Index* to) {
  using Unsigned = std::make_unsigned_t<Index>;
  run_ranges(positions.size(), 16 * shape.rank(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      auto rest = static_cast<Unsigned>(positions[i]);
      for (std::size_t axis = shape.rank() - 1; axis > 0; --axis) {
        const auto size = static_cast<Unsigned>(shape[axis]);
        const Unsigned outer = rest / size;
        to[axis * positions.size() + i] = static_cast<Index>(rest - outer * size);
        rest = outer;
      }
      to[i] = static_cast<Index>(rest);
    }
  });
}

}  // namespace

Tensor unravel_index(const Tensor& indices, const Shape& shape) {
  constexpr std::string_view op = "unravel_index";
  const TraceSpan span("tfkeep unravel_index");
  const Tensor wide = wide_indices(op, indices);
  const bool narrow = indices.dtype() == DType::Int32;
  if (indices.shape().rank() > 1)
    refuse(op, "got {}, and takes a scalar or a vector", describe(indices));
  if (narrow && shape.element_count() > std::numeric_limits<std::int32_t>::max()) {
    refuse(op, "the shape {} is too large for the indices {}", shape.to_string(),
           describe(indices));
  }
  const std::span<const std::int64_t> positions = wide.values<std::int64_t>();
  if (const std::size_t i = first_outside(positions, shape.element_count()); i < positions.size()) {
    refuse(op, "indices[{}] = {} is outside the shape {}", i, positions[i], shape.to_string());
  }
  std::vector<std::int64_t> sizes = indices.shape().sizes();
  sizes.insert(sizes.begin(), std::ssize(shape.sizes()));
  Tensor result = new_result(indices.dtype(), Shape(std::move(sizes)));
  if (result.element_count() == 0) return result;
  if (narrow) {
    unravel(positions, shape, result.mutable_values<std::int32_t>().data());
  } else {
    unravel(positions, shape, result.mutable_values<std::int64_t>().data());
  }
  return result;
}

}  // namespace tfkeep
