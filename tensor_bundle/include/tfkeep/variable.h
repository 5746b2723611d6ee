#pragma once

#include <tfkeep/slice.h>
#include <tfkeep/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace tfkeep {

/// Chooses into how many parts one axis of a variable is cut.
struct Partitioner {
  std::size_t axis = 0;
  std::function<std::int64_t(DType, const Shape&)> part_count;

  /// The even split: where the axis does not divide, the first parts are one longer.
  [[nodiscard]] std::vector<Slice> slices(DType dtype, const Shape& shape) const;
};

/// TensorFlow's partitioners, under its names. A string element counts as 16 bytes.
Partitioner fixed_size_partitioner(std::int64_t parts, std::size_t axis = 0);
/// `max_parts` 0 sets no limit.
Partitioner variable_axis_size_partitioner(std::uint64_t max_part_bytes, std::size_t axis = 0,
                                           std::int64_t max_parts = 0);
Partitioner min_max_variable_partitioner(std::int64_t max_parts = 1, std::size_t axis = 0,
                                         std::uint64_t min_part_bytes = 256 << 10);

/// A tensor of the program's, which checkpoints save and restore in place: either whole, or as the
/// parts that this process holds of a larger one (TensorFlow's `SaveSliceInfo`).
class Variable {
 public:
  struct Part {
    std::vector<std::int64_t> start;  ///< Where the part lies in the whole.
    Tensor tensor;

    [[nodiscard]] Slice slice() const { return {start, tensor.shape()}; }
  };

  Variable(Tensor tensor);  // Implicit, so that a tensor can stand wherever a variable can.
  /// Throws InvalidArgument unless there are parts, of one dtype, that lie inside `shape`.
  Variable(Shape shape, std::vector<Part> parts);

  /// Zeros, in the parts that `partitioner` chooses.
  static Variable partitioned(DType dtype, const Shape& shape, const Partitioner& partitioner);

  [[nodiscard]] DType dtype() const noexcept { return parts_.front().tensor.dtype(); }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] const std::vector<Part>& parts() const noexcept { return parts_; }

 private:
  Shape shape_;
  std::vector<Part> parts_;
};

using NamedVariables = std::map<std::string, Variable, std::less<>>;

}  // namespace tfkeep
