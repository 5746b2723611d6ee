#pragma once

#include <tfkeep/tensor_spec.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace tfkeep {

struct TensorArraySpec {
  PartialShape element_shape;
  DType dtype = DType::Float32;
  /// A write past the end grows the array.
  bool dynamic_size = false;
  /// All elements have the shape of the first that is written.
  bool infer_shape = true;

  /// Equal in dtype and dynamic_size, with compatible shapes.
  [[nodiscard]] bool is_compatible_with(const TensorArraySpec& other) const noexcept;
  [[nodiscard]] bool is_subtype_of(const TensorArraySpec& other) const;
  [[nodiscard]] std::optional<TensorArraySpec> most_specific_common_supertype(
      const TensorArraySpec& other) const;

  bool operator==(const TensorArraySpec&) const = default;
};

/// A list of CPU tensors, each written once, as TensorFlow documents its own. An element that was
/// never written reads as zeros if its shape is known. A call that throws InvalidArgument changes
/// nothing. It is a value, which threads share as they do a standard container.
class TensorArray {
 public:
  /// With `clear_after_read`, any read of an element frees it, and a second is an error.
  explicit TensorArray(TensorArraySpec spec, std::size_t size = 0, bool clear_after_read = true);

  [[nodiscard]] std::size_t size() const noexcept { return elements_.size(); }
  /// With what writes have shown of the element shape.
  [[nodiscard]] const TensorArraySpec& spec() const noexcept { return spec_; }

  /// Keeps a copy. Refused for an element that has been written or read.
  void write(std::int64_t index, const Tensor& value);
  /// Writes row i of `value` at indices[i].
  void scatter(const std::vector<std::int64_t>& indices, const Tensor& value);
  /// Writes row i of `value` at i.
  void unstack(const Tensor& value);
  /// Writes the next lengths[i] rows of `value` at i.
  void split(const Tensor& value, const std::vector<std::int64_t>& lengths);

  Tensor read(std::int64_t index);
  /// Those elements along a new first axis.
  Tensor gather(const std::vector<std::int64_t>& indices);
  /// All elements along a new first axis.
  Tensor stack();
  /// All elements along their own first axis.
  Tensor concat();

 private:
  struct Element {
    std::optional<Tensor> value;
    bool was_read = false;
  };
  void store(const std::vector<std::int64_t>& indices, std::vector<Tensor> values);
  [[nodiscard]] std::vector<Tensor> look_up(const std::vector<std::int64_t>& indices) const;
  void mark_read(const std::vector<std::int64_t>& indices);
  [[nodiscard]] Tensor without_rows(const PartialShape& row) const;

  TensorArraySpec spec_;
  bool clear_after_read_;
  std::vector<Element> elements_;
};

inline TensorArraySpec type_spec_from_value(const TensorArray& array) { return array.spec(); }

}  // namespace tfkeep
