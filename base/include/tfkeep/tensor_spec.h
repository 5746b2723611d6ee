#pragma once

// What is known of a tensor before there is one. Unfit arguments throw InvalidArgument.

#include <tfkeep/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// TensorFlow's TensorShape: a shape whose rank, or any of whose sizes, may be unknown.
///
///     const PartialShape batch{std::nullopt, 28, 28};
class PartialShape {
 public:
  using Size = std::optional<std::int64_t>;

  /// Of unknown rank. A scalar's is PartialShape(Shape()).
  PartialShape() = default;
  explicit PartialShape(std::vector<Size> sizes);
  PartialShape(std::initializer_list<Size> sizes) : PartialShape(std::vector<Size>(sizes)) {}
  PartialShape(const Shape& shape);

  [[nodiscard]] std::optional<std::size_t> rank() const noexcept;
  /// Throws if the rank is unknown.
  [[nodiscard]] const std::vector<Size>& sizes() const;
  /// Unknown if the rank is. A negative axis counts from the end.
  [[nodiscard]] Size operator[](std::int64_t axis) const;
  [[nodiscard]] bool is_fully_defined() const noexcept;
  /// Unknown if any size is.
  [[nodiscard]] std::optional<std::uint64_t> element_count() const;
  /// Throws unless it is fully defined.
  [[nodiscard]] Shape to_shape() const;

  /// Whether some tensor could have both shapes.
  [[nodiscard]] bool is_compatible_with(const PartialShape& other) const noexcept;
  /// Whether this says all that `other` does.
  [[nodiscard]] bool is_subtype_of(const PartialShape& other) const;
  /// What either knows. Throws unless they are compatible.
  [[nodiscard]] PartialShape merge_with(const PartialShape& other) const;
  /// What both agree on.
  [[nodiscard]] PartialShape most_specific_compatible_shape(const PartialShape& other) const;
  /// Throws if the rank is known to be another.
  [[nodiscard]] PartialShape with_rank(std::size_t rank) const;
  [[nodiscard]] PartialShape concatenate(const PartialShape& other) const;
  /// The axes from `begin` up to `end`, as far as there are any.
  [[nodiscard]] PartialShape slice(std::size_t begin, std::size_t end = Shape::max_rank) const;

  /// As TensorFlow prints it: "(None, 2)", "(3,)", "()" or "<unknown>".
  [[nodiscard]] std::string to_string() const;

  bool operator==(const PartialShape&) const = default;

 private:
  std::optional<std::vector<Size>> sizes_;
};

struct TensorSpec {
  PartialShape shape;
  DType dtype = DType::Float32;
  std::string name;

  /// Equal dtypes and compatible shapes; names do not matter.
  [[nodiscard]] bool is_compatible_with(const TensorSpec& other) const noexcept;
  [[nodiscard]] bool is_compatible_with(const Tensor& tensor) const;
  /// These two need equal dtypes and names.
  [[nodiscard]] bool is_subtype_of(const TensorSpec& other) const;
  [[nodiscard]] std::optional<TensorSpec> most_specific_common_supertype(
      const TensorSpec& other) const;

  /// "TensorSpec(shape=(None, 2), dtype=float32)", with the name if there is one.
  [[nodiscard]] std::string to_string() const;

  bool operator==(const TensorSpec&) const = default;
};

TensorSpec type_spec_from_value(const Tensor& tensor);

}  // namespace tfkeep
