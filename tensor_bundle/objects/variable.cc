#include <tfkeep/variable.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/require.h"

namespace tfkeep {
namespace {

std::uint64_t bytes_for_partitioning(DType dtype, const Shape& shape) {
  constexpr std::size_t string_bytes = 16;
  return shape.element_count() * (dtype_size(dtype) != 0 ? dtype_size(dtype) : string_bytes);
}

std::int64_t divide_up(std::uint64_t amount, std::uint64_t unit) {
  return static_cast<std::int64_t>(amount / unit + (amount % unit != 0 ? 1 : 0));
}

}  // namespace

std::vector<Slice> Partitioner::slices(DType dtype, const Shape& shape) const {
  if (axis >= shape.rank())
    refuse(fmt::format("the shape {} has no axis {} to partition", shape.to_string(), axis));
  if (shape.element_count() == 0) return {Slice::all_of(shape)};
  const std::int64_t count = std::clamp<std::int64_t>(part_count(dtype, shape), 1, shape[axis]);
  std::vector<Slice> parts;
  std::vector<std::int64_t> start(shape.rank());
  std::vector<std::int64_t> sizes = shape.sizes();
  for (std::int64_t part = 0; part < count; ++part) {
    sizes[axis] = shape[axis] / count + (part < shape[axis] % count ? 1 : 0);
    parts.push_back({start, Shape(sizes)});
    start[axis] += sizes[axis];
  }
  return parts;
}

Partitioner fixed_size_partitioner(std::int64_t parts, std::size_t axis) {
  require(parts > 0, "a partitioner's number of parts must be positive");
  return {axis, [=](DType, const Shape&) { return parts; }};
}

Partitioner variable_axis_size_partitioner(std::uint64_t max_part_bytes, std::size_t axis,
                                           std::int64_t max_parts) {
  require(max_part_bytes > 0 && max_parts >= 0, "a partitioner's limits must be positive");
  return {axis, [=](DType dtype, const Shape& shape) {
            const std::uint64_t row_bytes = bytes_for_partitioning(dtype, shape) / shape[axis];
            const std::int64_t parts =
                divide_up(shape[axis], std::max<std::uint64_t>(max_part_bytes / row_bytes, 1));
            return max_parts > 0 ? std::min(parts, max_parts) : parts;
          }};
}

Partitioner min_max_variable_partitioner(std::int64_t max_parts, std::size_t axis,
                                         std::uint64_t min_part_bytes) {
  require(min_part_bytes > 0 && max_parts > 0, "a partitioner's limits must be positive");
  return {axis, [=](DType dtype, const Shape& shape) {
            return std::min(max_parts,
                            divide_up(bytes_for_partitioning(dtype, shape), min_part_bytes));
          }};
}

Variable::Variable(Tensor tensor) : shape_(tensor.shape()) {
  parts_.push_back({std::vector<std::int64_t>(shape_.rank()), std::move(tensor)});
}

Variable::Variable(Shape shape, std::vector<Part> parts)
    : shape_(std::move(shape)), parts_(std::move(parts)) {
  if (parts_.empty()) refuse("a variable needs at least one part");
  for (const Part& part : parts_) {
    if (part.tensor.dtype() == dtype() && part.slice().fits(shape_)) continue;
    refuse(fmt::format("the part {} {} does not fit a variable of {} {}",
                       dtype_name(part.tensor.dtype()), part.slice().to_string(),
                       dtype_name(dtype()), shape_.to_string()));
  }
}

Variable Variable::partitioned(DType dtype, const Shape& shape, const Partitioner& partitioner) {
  std::vector<Part> parts;
  for (Slice& slice : partitioner.slices(dtype, shape)) {
    parts.push_back({std::move(slice.start), Tensor::zeros(dtype, std::move(slice.shape))});
  }
  return {shape, std::move(parts)};
}

}  // namespace tfkeep
