#pragma once

// Any numeric tensor as short runs of one C++ type, so that a kernel is written for few types.

#include <tfkeep/tensor.h>

#include <cstddef>
#include <cstdint>

namespace tfkeep::kernels {

/// Short enough for the first-level cache.
inline constexpr std::size_t block_elements = 1024;

/// Converts `count` stored real numbers, or parts of complex ones. Number is float, double,
/// std::int64_t or std::uint64_t; the last two only from integers.
template <class Number>
void load_numbers(DType dtype, const std::byte* from, std::size_t count, Number* to);
template <class Number>
void store_numbers(const Number* from, std::size_t count, DType dtype, std::byte* to);

/// Whether a float holds every value of this dtype, or of its parts, exactly.
bool fits_float(DType dtype);

/// How many real numbers make an element: 2 for a complex one.
inline std::size_t parts_of(DType dtype) { return dtype_kind(dtype) == DTypeKind::Complex ? 2 : 1; }

/// A tensor's real numbers from the `first` on: its own memory if that is of this type, and
/// otherwise converted into `scratch`.
template <class Number>
const Number* numbers_at(const Tensor& tensor, std::size_t first, std::size_t count,
                         Number* scratch) {
  const DType dtype = tensor.dtype();
  const std::byte* stored = tensor.bytes().data() + first * (dtype_size(dtype) / parts_of(dtype));
  if (dtype == dtype_of<Number>() &&
      reinterpret_cast<std::uintptr_t>(stored) % alignof(Number) == 0) {
    return reinterpret_cast<const Number*>(stored);
  }
  load_numbers(dtype, stored, count, scratch);
  return scratch;
}

}  // namespace tfkeep::kernels
