#pragma once

#include <tfkeep/device.h>
#include <tfkeep/dtype.h>
#include <tfkeep/shape.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace tfkeep {

/// A row-major array. Like a NumPy array it is a handle: copies share their elements, and clone()
/// separates them. Accessors throw InvalidArgument for the wrong type, to write to a read-only
/// tensor, or to reach the elements of one that is on a GPU.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;

  static Tensor zeros(DType dtype, Shape shape);
  static Tensor uninitialized(DType dtype, Shape shape);

  /// A copy of `values`, which is any contiguous range of numbers. Without a shape, a vector.
  template <class Range>
  static Tensor copy_of(const Range& values, std::optional<Shape> shape = {}) {
    return view_of(values, std::move(shape)).clone();
  }

  /// The caller's memory, which must outlive the tensor. Read-only if the elements are const.
  template <class Range>
  static Tensor view_of(Range&& values, std::optional<Shape> shape = {}) {
    static_assert(std::ranges::borrowed_range<Range>, "a view of a temporary would dangle");
    const std::span span(values);
    using Element = typename decltype(span)::element_type;
    Shape chosen = shape ? std::move(*shape) : Shape{static_cast<std::int64_t>(span.size())};
    if constexpr (std::is_const_v<Element>) {
      return view_of_bytes(dtype_of<Element>(), std::move(chosen), std::as_bytes(span));
    } else {
      return view_of_bytes(dtype_of<Element>(), std::move(chosen), std::as_writable_bytes(span));
    }
  }

  /// The same for any fixed-size dtype, such as bfloat16. `owner` lives as long as the tensor.
  static Tensor view_of_bytes(DType dtype, Shape shape, std::span<std::byte> bytes,
                              std::shared_ptr<const void> owner = {});
  static Tensor view_of_bytes(DType dtype, Shape shape, std::span<const std::byte> bytes,
                              std::shared_ptr<const void> owner = {});

  /// Memory on any device, such as another library's GPU tensor.
  static Tensor view_on(Device device, DType dtype, Shape shape, void* address,
                        std::shared_ptr<const void> owner = {});

  template <class T>
    requires std::is_arithmetic_v<T>
  static Tensor scalar(T value) {
    return copy_of(std::span(&value, 1), Shape{});
  }
  static Tensor scalar(std::string value);

  /// A String or Variant tensor. Without a shape, a vector.
  static Tensor of_strings(std::vector<std::string> values, std::optional<Shape> shape = {},
                           DType dtype = DType::String);

  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] std::size_t element_count() const noexcept { return shape_.element_count(); }
  /// Whether the elements are strings() rather than bytes().
  [[nodiscard]] bool holds_strings() const noexcept { return dtype_size(dtype_) == 0; }
  [[nodiscard]] bool writable() const noexcept { return writable_; }
  [[nodiscard]] Device device() const noexcept { return device_; }
  /// Where the elements start, in the memory of device().
  [[nodiscard]] void* address() const noexcept { return data_; }
  /// 0 for strings.
  [[nodiscard]] std::size_t byte_count() const noexcept {
    return element_count() * dtype_size(dtype_);
  }

  [[nodiscard]] std::span<const std::byte> bytes() const;
  [[nodiscard]] std::span<std::byte> mutable_bytes() const;
  [[nodiscard]] std::span<const std::string> strings() const;
  [[nodiscard]] std::span<std::string> mutable_strings() const;

  template <class T>
  [[nodiscard]] std::span<const T> values() const {
    require(dtype_of<T>(), alignof(T));
    return {reinterpret_cast<const T*>(bytes().data()), element_count()};
  }
  template <class T>
  [[nodiscard]] std::span<T> mutable_values() const {
    require(dtype_of<T>(), alignof(T));
    return {reinterpret_cast<T*>(mutable_bytes().data()), element_count()};
  }

  /// A writable copy in memory of its own.
  [[nodiscard]] Tensor clone() const;
  /// The same elements under another shape.
  [[nodiscard]] Tensor reshaped(Shape shape) const;
  /// A vector that shares `count` elements, starting at the `first` in row-major order.
  [[nodiscard]] Tensor flat_range(std::size_t first, std::size_t count) const;

 private:
  Tensor(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner);
  void require(DType dtype, std::size_t alignment) const;
  void require_writable() const;

  DType dtype_ = DType::Float32;
  Device device_;
  Shape shape_{0};
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  bool writable_ = true;
};

}  // namespace tfkeep
