#pragma once

#include <tfkeep/shape.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tfkeep {

/// A box within a tensor: on each axis, shape[axis] indices from start[axis] on.
struct Slice {
  std::vector<std::int64_t> start;
  Shape shape;

  static Slice all_of(Shape shape);

  /// Whether it has the rank of `whole` and lies inside it.
  [[nodiscard]] bool fits(const Shape& whole) const noexcept;
  /// "[0:2, 3:6]".
  [[nodiscard]] std::string to_string() const;

  bool operator==(const Slice&) const = default;
};

}  // namespace tfkeep
