#include <tfkeep/cast.h>

#include <fmt/core.h>
#include <tfkeep/error.h>
#include <tfkeep/runtime.h>
#include <tfkeep/trace.h>

#include <algorithm>
#include <cmath>

#include "base/threads/parallel.h"
#include "kernels/cast/blocks.h"
#include "kernels/cast/element_codec.h"
#include "kernels/results.h"
#include "kernels/statistics/reductions.h"

namespace tfkeep {
using namespace kernels;

namespace {

constexpr std::size_t elements_per_task = 256 * block_elements;

template <class Number>
void cast_range(const Tensor& from, const Tensor& to, std::size_t begin, std::size_t end) {
  const std::size_t parts_from = parts_of(from.dtype());
  const std::size_t parts_to = parts_of(to.dtype());
  Number loaded[2 * block_elements];
  Number regrouped[2 * block_elements];
  for (std::size_t first = begin; first < end; first += block_elements) {
    const std::size_t count = std::min(block_elements, end - first);
    const Number* numbers = numbers_at(from, first * parts_from, count * parts_from, loaded);
    if (parts_from != parts_to) {
      std::fill_n(regrouped, count * parts_to, 0);
      for (std::size_t i = 0; i < count; ++i) regrouped[i * parts_to] = numbers[i * parts_from];
      numbers = regrouped;
    }
    store_numbers(numbers, count * parts_to, to.dtype(),
                  to.mutable_bytes().data() + first * dtype_size(to.dtype()));
  }
}

template <class Float>
void load_range(const Tensor& from, const Tensor& to, std::size_t begin, std::size_t end) {
  load_numbers(from.dtype(), from.bytes().data() + begin * dtype_size(from.dtype()), end - begin,
               to.mutable_values<Float>().data() + begin);
}

/// Converts in one pass where it can, and otherwise through a type that holds every value.
auto cast_function(DType dtype, const Tensor& target) {
  if (parts_of(dtype) == 1 &&
      reinterpret_cast<std::uintptr_t>(target.address()) % dtype_size(target.dtype()) == 0) {
    if (target.dtype() == DType::Float32) return load_range<float>;
    if (target.dtype() == DType::Float64) return load_range<double>;
  }
  const DTypeKind kind = dtype_kind(dtype);
  if (kind == DTypeKind::Float || kind == DTypeKind::Complex)
    return fits_float(dtype) ? cast_range<float> : cast_range<double>;
  return dtype == DType::UInt64 ? cast_range<std::uint64_t> : cast_range<std::int64_t>;
}

bool overflows(double value, DType dtype) {
  return with_codec(dtype, [&]<class Codec>(Codec) {
    if constexpr (requires { Codec::format; }) {
      using enum NarrowFloat::Specials;
      if (std::isnan(value)) return Codec::format.specials == None;
      if (std::isinf(value)) return Codec::format.specials != Ieee;
      return narrow_magnitude<Codec::format>(static_cast<typename Codec::template Via<double>>(
                 value)) > Codec::format.largest();
    } else {
      return dtype == DType::Float32 && std::isfinite(value) &&
             std::isinf(static_cast<float>(value));
    }
  });
}

}  // namespace

void cast_into(const Tensor& tensor, const Tensor& target) {
  const TraceSpan span("tfkeep cast");
  if (tensor.holds_strings() || target.holds_strings() ||
      tensor.element_count() != target.element_count()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("cast: cannot convert {} {} to {} {}", dtype_name(tensor.dtype()),
                            tensor.shape().to_string(), dtype_name(target.dtype()),
                            target.shape().to_string()));
  }
  const std::size_t count = tensor.element_count();
  const auto convert = cast_function(tensor.dtype(), target);
  parallel_for((count + elements_per_task - 1) / elements_per_task, thread_count(),
               [&](std::size_t task, std::size_t) {
                 convert(tensor, target, task * elements_per_task,
                         std::min(count, (task + 1) * elements_per_task));
               });
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return copy_as_result(tensor);
  Tensor target = new_result(dtype, tensor.shape());
  cast_into(tensor, target);
  return target;
}

std::optional<std::size_t> first_overflow(const Tensor& tensor, DType dtype) {
  double scratch[block_elements];
  for (std::size_t first = 0; first < tensor.element_count(); first += block_elements) {
    const std::size_t count = std::min(block_elements, tensor.element_count() - first);
    const double* numbers = numbers_at(tensor, first, count, scratch);
    const double largest = largest_magnitude({numbers, count});
    if (std::isfinite(largest) && !overflows(largest, dtype)) continue;
    const double* found = std::find_if(numbers, numbers + count,
                                       [&](double number) { return overflows(number, dtype); });
    if (found != numbers + count) return first + static_cast<std::size_t>(found - numbers);
  }
  return std::nullopt;
}

}  // namespace tfkeep
