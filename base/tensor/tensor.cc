#include <tfkeep/tensor.h>

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/buffer.h"
#include "base/require.h"

namespace tfkeep {
namespace {

void require_count(const Shape& shape, std::size_t count) {
  if (count != shape.element_count())
    refuse(fmt::format("{} elements do not fit the shape {}", count, shape.to_string()));
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), data_(data), owner_(std::move(owner)) {}

Tensor Tensor::uninitialized(DType dtype, Shape shape) {
  const std::size_t count = shape.element_count();
  if (dtype_size(dtype) == 0) {
    return of_strings(std::vector<std::string>(count), std::move(shape), dtype);
  }
  const auto buffer = std::make_shared<Buffer>(count * dtype_size(dtype));
  return {dtype, std::move(shape), buffer->data(), buffer};
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor = uninitialized(dtype, std::move(shape));
  if (!tensor.holds_strings()) std::memset(tensor.data_, 0, tensor.bytes().size());
  return tensor;
}

Tensor Tensor::view_of_bytes(DType dtype, Shape shape, std::span<std::byte> bytes,
                             std::shared_ptr<const void> owner) {
  if (dtype_size(dtype) == 0 || bytes.size() != shape.element_count() * dtype_size(dtype)) {
    refuse(fmt::format("{} bytes are not a {} tensor of shape {}", bytes.size(), dtype_name(dtype),
                       shape.to_string()));
  }
  return {dtype, std::move(shape), bytes.data(), std::move(owner)};
}

Tensor Tensor::view_of_bytes(DType dtype, Shape shape, std::span<const std::byte> bytes,
                             std::shared_ptr<const void> owner) {
  const std::span unprotected(const_cast<std::byte*>(bytes.data()), bytes.size());
  Tensor tensor = view_of_bytes(dtype, std::move(shape), unprotected, std::move(owner));
  tensor.writable_ = false;
  return tensor;
}

Tensor Tensor::view_on(Device device, DType dtype, Shape shape, void* address,
                       std::shared_ptr<const void> owner) {
  if (dtype_size(dtype) == 0)
    refuse(fmt::format("a {} tensor cannot view raw memory", dtype_name(dtype)));
  if (!device.is_cpu() && reinterpret_cast<std::uintptr_t>(address) % dtype_size(dtype) != 0)
    refuse(fmt::format("a {} tensor on a GPU must be aligned for its type", dtype_name(dtype)));
  Tensor tensor(dtype, std::move(shape), address, std::move(owner));
  tensor.device_ = device;
  return tensor;
}

Tensor Tensor::scalar(std::string value) { return of_strings({std::move(value)}, Shape{}); }

Tensor Tensor::of_strings(std::vector<std::string> values, std::optional<Shape> shape,
                          DType dtype) {
  if (dtype_size(dtype) != 0) refuse(fmt::format("{} elements are not strings", dtype_name(dtype)));
  if (!shape) shape = Shape{static_cast<std::int64_t>(values.size())};
  require_count(*shape, values.size());
  const auto owner = std::make_shared<std::vector<std::string>>(std::move(values));
  return {dtype, std::move(*shape), owner->data(), owner};
}

std::span<const std::byte> Tensor::bytes() const {
  if (holds_strings())
    refuse(fmt::format("a {} tensor has strings(), not bytes()", dtype_name(dtype_)));
  if (!device_.is_cpu()) {
    refuse(fmt::format("the tensor is on {}, and this needs it on the CPU", device_.to_string()),
           "bring it over with to_device()");
  }
  return {static_cast<const std::byte*>(data_), byte_count()};
}

std::span<std::byte> Tensor::mutable_bytes() const {
  require_writable();
  return {static_cast<std::byte*>(data_), bytes().size()};
}

std::span<const std::string> Tensor::strings() const {
  if (!holds_strings()) refuse(fmt::format("a {} tensor holds no strings", dtype_name(dtype_)));
  return {static_cast<const std::string*>(data_), element_count()};
}

std::span<std::string> Tensor::mutable_strings() const {
  require_writable();
  return {static_cast<std::string*>(data_), strings().size()};
}

Tensor Tensor::clone() const {
  if (holds_strings()) return of_strings({strings().begin(), strings().end()}, shape_, dtype_);
  Tensor copy = uninitialized(dtype_, shape_);
  std::copy(bytes().begin(), bytes().end(), copy.mutable_bytes().begin());
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  require_count(shape, element_count());
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::flat_range(std::size_t first, std::size_t count) const {
  if (first > element_count() || count > element_count() - first) {
    refuse(fmt::format("{} elements from {} on lie outside the shape {}", count, first,
                       shape_.to_string()));
  }
  const std::size_t stride = holds_strings() ? sizeof(std::string) : dtype_size(dtype_);
  Tensor range(dtype_, {static_cast<std::int64_t>(count)},
               static_cast<std::byte*>(data_) + first * stride, owner_);
  range.writable_ = writable_;
  range.device_ = device_;
  return range;
}

void Tensor::require(DType dtype, std::size_t alignment) const {
  if (dtype != dtype_)
    refuse(fmt::format("the tensor holds {}, not {}", dtype_name(dtype_), dtype_name(dtype)));
  if (reinterpret_cast<std::uintptr_t>(data_) % alignment != 0)
    refuse("the tensor's memory is not aligned for its type; clone() it");
}

void Tensor::require_writable() const {
  if (!writable_) refuse("the tensor is a read-only view; clone() it");
}

}  // namespace tfkeep
