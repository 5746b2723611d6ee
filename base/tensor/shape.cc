#include <tfkeep/shape.h>

#include <fmt/format.h>
#include <tfkeep/slice.h>

#include <algorithm>
#include <utility>

#include "base/require.h"

namespace tfkeep {

Shape::Shape(std::vector<std::int64_t> sizes) : sizes_(std::move(sizes)) {
  if (rank() > max_rank)
    refuse(fmt::format("a shape has {} axes, but the limit is {}", rank(), max_rank));
  // Empty axes are left out of the check, so that strides cannot overflow either.
  std::uint64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : sizes_) {
    if (size < 0) refuse("the shape " + to_string() + " has a negative size");
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product) || product > max_element_count) {
      refuse("the shape " + to_string() + " is too large");
    }
  }
  element_count_ = empty ? 0 : product;
}

std::string Shape::to_string() const { return fmt::format("[{}]", fmt::join(sizes_, ", ")); }

Slice Slice::all_of(Shape shape) {
  std::vector<std::int64_t> start(shape.rank());
  return {std::move(start), std::move(shape)};
}

bool Slice::fits(const Shape& whole) const noexcept {
  if (start.size() != whole.rank() || shape.rank() != whole.rank()) return false;
  for (std::size_t axis = 0; axis < start.size(); ++axis) {
    if (start[axis] < 0 || start[axis] > whole[axis] - shape[axis]) return false;
  }
  return true;
}

std::string Slice::to_string() const {
  std::string text;
  for (std::size_t axis = 0; axis < std::min(start.size(), shape.rank()); ++axis) {
    const auto end = static_cast<std::int64_t>(std::uint64_t(start[axis]) + shape[axis]);
    text += fmt::format("{}{}:{}", axis == 0 ? "" : ", ", start[axis], end);
  }
  return "[" + text + "]";
}

}  // namespace tfkeep
