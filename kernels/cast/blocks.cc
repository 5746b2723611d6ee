#include "kernels/cast/blocks.h"

#include "base/simd.h"
#include "kernels/cast/element_codec.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cast/blocks.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Plain loops, which the compiler vectorises once for each instruction set. Highway's own
// conversions truncate to bfloat16 and lose half's infinities.
HWY_BEFORE_NAMESPACE();
namespace tfkeep::kernels::HWY_NAMESPACE {

template <class Codec, class Number>
void load_loop(const std::byte* from, std::size_t count, Number* to) {
  using Stored = typename Codec::Stored;
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
    to[i] = static_cast<Number>(
        Codec::decode(reinterpret_cast<const Unaligned<Stored>*>(from)[i].value));
  }
}

template <class Codec, class Number>
void store_loop(const Number* from, std::size_t count, std::byte* to) {
  using Stored = typename Codec::Stored;
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i)
    reinterpret_cast<Unaligned<Stored>*>(to)[i].value = Codec::encode(from[i]);
}

template <class Number>
void load_any(DType dtype, const std::byte* from, std::size_t count, Number* to) {
  with_codec(dtype, [&]<class Codec>(Codec) { load_loop<Codec>(from, count, to); });
}

template <class Number>
void store_any(const Number* from, std::size_t count, DType dtype, std::byte* to) {
  with_codec(dtype, [&]<class Codec>(Codec) { store_loop<Codec>(from, count, to); });
}

}  // namespace tfkeep::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep::kernels {

template <class Number>
void load_numbers(DType dtype, const std::byte* from, std::size_t count, Number* to) {
  TFKEEP_SIMD_DISPATCH(load_any<Number>)(dtype, from, count, to);
}

template <class Number>
void store_numbers(const Number* from, std::size_t count, DType dtype, std::byte* to) {
  TFKEEP_SIMD_DISPATCH(store_any<Number>)(from, count, dtype, to);
}

template void load_numbers(DType, const std::byte*, std::size_t, float*);
template void load_numbers(DType, const std::byte*, std::size_t, double*);
template void load_numbers(DType, const std::byte*, std::size_t, std::int64_t*);
template void load_numbers(DType, const std::byte*, std::size_t, std::uint64_t*);
template void store_numbers(const float*, std::size_t, DType, std::byte*);
template void store_numbers(const double*, std::size_t, DType, std::byte*);
template void store_numbers(const std::int64_t*, std::size_t, DType, std::byte*);
template void store_numbers(const std::uint64_t*, std::size_t, DType, std::byte*);

bool fits_float(DType dtype) {
  return dtype_size(dtype) <= 2 || dtype == DType::Float32 || dtype == DType::Complex64;
}

}  // namespace tfkeep::kernels
#endif
