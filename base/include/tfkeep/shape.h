#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace tfkeep {

/// The size of each axis of a tensor. The default is a scalar's shape.
class Shape {
 public:
  /// TensorFlow's own limit.
  static constexpr std::size_t max_rank = 254;
  /// Low enough that no size in bytes overflows.
  static constexpr std::uint64_t max_element_count = std::uint64_t{1} << 58;

  Shape() = default;
  /// Throws InvalidArgument for a negative size, or past a limit above.
  explicit Shape(std::vector<std::int64_t> sizes);
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::vector<std::int64_t>(sizes)) {}

  [[nodiscard]] std::size_t rank() const noexcept { return sizes_.size(); }
  [[nodiscard]] std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }
  [[nodiscard]] const std::vector<std::int64_t>& sizes() const noexcept { return sizes_; }
  [[nodiscard]] std::uint64_t element_count() const noexcept { return element_count_; }

  /// "[2, 3]"; "[]" for a scalar.
  [[nodiscard]] std::string to_string() const;

  bool operator==(const Shape&) const = default;

 private:
  std::vector<std::int64_t> sizes_;
  std::uint64_t element_count_ = 1;
};

}  // namespace tfkeep
