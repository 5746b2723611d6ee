#include <tfkeep/ops.h>

#include <tfkeep/trace.h>

#include <cmath>

#include "base/simd.h"
#include "kernels/ops/elements.h"
#include "kernels/ops/operands.h"
#include "kernels/ops/strided_copy.h"
#include "kernels/results.h"
#include "kernels/tasks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/divide.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tfkeep::kernels::HWY_NAMESPACE {

/// The least integer divided by -1 wraps. Up to 32 bits a double's quotient is exact, and unlike an
/// integer's it vectorises.
template <class Integer>
HWY_INLINE auto integer_quotient(Integer x, Integer y) {
  using Unsigned = std::make_unsigned_t<Integer>;
  const bool negates = std::is_signed_v<Integer> && y == static_cast<Integer>(-1);
  const Integer divisor = negates || y == 0 ? 1 : y;
  using Exact = std::conditional_t<sizeof(Integer) == 8, Integer, double>;
  const auto quotient = static_cast<Unsigned>(
      static_cast<Integer>(static_cast<Exact>(x) / static_cast<Exact>(divisor)));
  return static_cast<Unsigned>(negates ? 0 - quotient : quotient);
}

template <class Float>
HWY_INLINE Float float_remainder(Float x, Float y) {
  if constexpr (std::is_same_v<Float, float>) {
    // With a quotient this small, every step is exact in double.
    const double quotient = static_cast<double>(x) / y;
    if (std::abs(quotient) < 0x1p26 && std::isfinite(y)) {
      return std::copysign(
          static_cast<float>(x - static_cast<std::int32_t>(quotient) * static_cast<double>(y)), x);
    }
  }
  return std::fmod(x, y);
}

/// False if an integer was divided by 0.
template <class Codec>
bool divide_loop(bool remainder, const std::byte* dividends, const std::byte* divisors,
                 std::size_t count, std::byte* results) {
  using Stored = typename Codec::Stored;
  const auto* x = reinterpret_cast<const Unaligned<Stored>*>(dividends);
  const auto* y = reinterpret_cast<const Unaligned<Stored>*>(divisors);
  auto* to = reinterpret_cast<Unaligned<Stored>*>(results);
  unsigned zeros = 0;
  if constexpr (std::is_integral_v<decltype(Codec::decode(0))>) {
    using Wide = std::conditional_t<sizeof(Stored) == 8, std::uint64_t, std::uint32_t>;
    const Wide keep = remainder ? ~Wide{0} : 0;
#pragma omp simd reduction(| : zeros)
    for (std::size_t i = 0; i < count; ++i) {
      const Wide quotient = integer_quotient(x[i].value, y[i].value);
      const Wide rest = static_cast<Wide>(x[i].value) - quotient * static_cast<Wide>(y[i].value);
      zeros |= y[i].value == 0 ? 1 : 0;
      to[i].value = static_cast<Stored>((rest & keep) | (quotient & ~keep));
    }
  } else if (remainder) {
    for (std::size_t i = 0; i < count; ++i) {
      to[i].value =
          Codec::encode(float_remainder(Codec::decode(x[i].value), Codec::decode(y[i].value)));
    }
  } else {
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) {
      const Stored quotient = Codec::encode(Codec::decode(x[i].value) / Codec::decode(y[i].value));
      to[i].value = Codec::encode(std::trunc(Codec::decode(quotient)));
    }
  }
  return zeros == 0;
}

bool divide_any(DType dtype, bool remainder, const std::byte* x, const std::byte* y,
                std::size_t count, std::byte* to) {
  return with_codec(dtype, [&]<class Codec>(Codec) {
    if constexpr (is_operand_codec<Codec>()) return divide_loop<Codec>(remainder, x, y, count, to);
    return true;
  });
}

}  // namespace tfkeep::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep {
using namespace kernels;

namespace {

Shape broadcast_shape(std::string_view op, const Tensor& x, const Tensor& y) {
  const bool x_is_longer = x.shape().rank() > y.shape().rank();
  std::vector<std::int64_t> sizes = (x_is_longer ? x : y).shape().sizes();
  const std::vector<std::int64_t>& shorter = (x_is_longer ? y : x).shape().sizes();
  auto size = sizes.end() - std::ssize(shorter);
  for (const std::int64_t other : shorter) {
    if (*size == 1) *size = other;
    if (*size++ != other && other != 1)
      refuse(op, "cannot broadcast {} with {}", describe(x), describe(y));
  }
  return result_shape(op, std::move(sizes));
}

/// Elements that, repeated end to end, give `tensor` broadcast to `shape`. A scalar or a row makes
/// a short cycle, which stays in the cache.
Tensor cycle_of(const Tensor& tensor, const Shape& shape) {
  if (tensor.element_count() == shape.element_count()) return tensor;
  std::vector<StridedAxis> view = axes_of(tensor.shape());
  view.erase(view.begin(),
             std::ranges::find_if(view, [](const StridedAxis& axis) { return axis.size > 1; }));
  std::size_t period = 1;
  for (std::size_t axis = shape.rank() - view.size(); StridedAxis & own : view) {
    if (own.size == 1) own = {static_cast<std::size_t>(shape[axis]), 0};
    period *= own.size;
    ++axis;
  }
  const std::size_t repeats = std::min<std::size_t>(shape.element_count(), 1024) / period + 1;
  view.insert(view.begin(), {repeats, 0});
  return copy_of_view(tensor, 0, view, {static_cast<std::int64_t>(repeats * period)});
}

Tensor divide(std::string_view op, bool remainder, const Tensor& x, const Tensor& y) {
  require_operands(op, x, y, Complex::Refused);
  Tensor result = new_result(x.dtype(), broadcast_shape(op, x, y));
  if (result.element_count() == 0) return result;
  const Tensor dividends = cycle_of(x, result.shape());
  const Tensor divisors = cycle_of(y, result.shape());
  const std::size_t size = dtype_size(x.dtype());
  run_ranges(result.element_count(), 4 * size + 8, [&](std::size_t at, std::size_t end) {
    while (at < end) {
      const std::size_t in_x = at % dividends.element_count();
      const std::size_t in_y = at % divisors.element_count();
      const std::size_t count =
          std::min({end - at, dividends.element_count() - in_x, divisors.element_count() - in_y});
      if (!TFKEEP_SIMD_DISPATCH(divide_any)(x.dtype(), remainder,
                                            dividends.bytes().data() + in_x * size,
                                            divisors.bytes().data() + in_y * size, count,
                                            result.mutable_bytes().data() + at * size)) {
        refuse(op, "cannot divide {} by {}, which holds a 0", describe(x), describe(y));
      }
      at += count;
    }
  });
  return result;
}

}  // namespace

Tensor truncatediv(const Tensor& x, const Tensor& y) {
  const TraceSpan span("tfkeep truncatediv");
  return divide("truncatediv", false, x, y);
}

Tensor truncatemod(const Tensor& x, const Tensor& y) {
  const TraceSpan span("tfkeep truncatemod");
  return divide("truncatemod", true, x, y);
}

}  // namespace tfkeep
#endif
