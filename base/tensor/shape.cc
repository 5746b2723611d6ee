#include <tfkeep/shape.h>

#include <fmt/format.h>
#include <tfkeep/error.h>

#include <utility>

namespace tfkeep {

Shape::Shape(std::vector<std::int64_t> sizes) : sizes_(std::move(sizes)) {
  if (rank() > max_rank) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a shape has {} axes, but the limit is {}", rank(), max_rank));
  }
  // Empty axes are left out of the check, so that strides cannot overflow either.
  std::uint64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : sizes_) {
    if (size < 0) {
      throw Error(ErrorCode::InvalidArgument, "the shape " + to_string() + " has a negative size");
    }
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product) || product > max_element_count) {
      throw Error(ErrorCode::InvalidArgument, "the shape " + to_string() + " is too large");
    }
  }
  element_count_ = empty ? 0 : product;
}

std::string Shape::to_string() const { return fmt::format("[{}]", fmt::join(sizes_, ", ")); }

}  // namespace tfkeep
