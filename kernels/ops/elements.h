#pragma once

// For ops that move elements without reading them, whatever their dtype.

#include <tfkeep/tensor.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace tfkeep::kernels {

/// An element of that size, at any alignment.
template <std::size_t Size>
struct [[gnu::may_alias]] Opaque {
  std::byte bytes[Size];
};

/// Calls visit(Element{}) with a type whose assignment copies one element of `dtype`.
template <class Visit>
void with_element(DType dtype, Visit visit) {
  // clang-format off
  switch (dtype_size(dtype)) {
    case 0:  return visit(std::string());
    case 1:  return visit(Opaque<1>());
    case 2:  return visit(Opaque<2>());
    case 4:  return visit(Opaque<4>());
    case 8:  return visit(Opaque<8>());
    default: return visit(Opaque<16>());
  }
  // clang-format on
}

/// Throws for a tensor on a GPU.
template <class Element>
Element* elements_of(const Tensor& tensor) {
  if (!tensor.holds_strings()) static_cast<void>(tensor.bytes());
  return static_cast<Element*>(tensor.address());
}

/// Copies a run; a short one without the cost of a call.
template <class Element>
[[gnu::always_inline]] inline void copy_run(const Element* from, std::size_t count, Element* to) {
  if (count == 1) {
    *to = *from;
  } else {
    std::copy_n(from, count, to);
  }
}

template <class Element>
void copy_spaced(const Element* from, std::size_t from_stride, std::size_t count, Element* to,
                 std::size_t to_stride) {
#pragma GCC unroll 8
  for (std::size_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
}

/// The product of the sizes of the axes from `begin` up to `end`.
inline std::size_t size_between(const Shape& shape, std::size_t begin, std::size_t end) {
  std::size_t size = 1;
  for (std::size_t axis = begin; axis < end; ++axis) size *= static_cast<std::size_t>(shape[axis]);
  return size;
}

/// An axis among `rank`, counted from the start. `tensor` is for the message.
std::size_t axis_among(std::string_view op, std::int64_t axis, std::size_t rank,
                       const Tensor& tensor);

/// Refuses sizes that no tensor can have.
Shape result_shape(std::string_view op, std::vector<std::int64_t> sizes);

/// "[2, -1]".
std::string list_text(std::span<const std::int64_t> numbers);

}  // namespace tfkeep::kernels
