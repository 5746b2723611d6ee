#pragma once

// Floats of 16 bits and fewer, to and from float and double. Free of branches, so that loops over
// these functions vectorise, and usable on a GPU. Rounding is to nearest, ties to even.

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/kernel_inline.h"

namespace tfkeep::kernels {

struct NarrowFloat {
  enum class Specials {
    Ieee,          ///< The top exponent holds infinity and NaNs.
    OneNan,        ///< "fn": no infinity; all ones is NaN.
    UnsignedZero,  ///< "fnuz": no infinity; NaN takes the place of negative zero.
    None           ///< Every code is a number, so values saturate.
  };
  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;

  [[nodiscard]] constexpr std::uint32_t sign() const {
    return 1U << (exponent_bits + fraction_bits);
  }
  [[nodiscard]] constexpr std::uint32_t fraction_mask() const { return (1U << fraction_bits) - 1; }
  /// The code of the largest finite value.
  [[nodiscard]] constexpr std::uint32_t largest() const {
    if (specials == Specials::Ieee) return sign() - 2 - fraction_mask();
    return sign() - (specials == Specials::OneNan ? 2 : 1);
  }
};

inline constexpr NarrowFloat float16_format{5, 10, 15, NarrowFloat::Specials::Ieee};
inline constexpr NarrowFloat bfloat16_format{8, 7, 127, NarrowFloat::Specials::Ieee};
inline constexpr NarrowFloat e5m2_format{5, 2, 15, NarrowFloat::Specials::Ieee};
inline constexpr NarrowFloat e4m3fn_format{4, 3, 7, NarrowFloat::Specials::OneNan};
inline constexpr NarrowFloat e4m3fnuz_format{4, 3, 8, NarrowFloat::Specials::UnsignedZero};
inline constexpr NarrowFloat e4m3b11fnuz_format{4, 3, 11, NarrowFloat::Specials::UnsignedZero};
inline constexpr NarrowFloat e5m2fnuz_format{5, 2, 16, NarrowFloat::Specials::UnsignedZero};
inline constexpr NarrowFloat e2m1fn_format{2, 1, 1, NarrowFloat::Specials::None};

template <class Float>
struct WideFloat {
  using Bits = std::conditional_t<sizeof(Float) == 4, std::uint32_t, std::uint64_t>;
  static constexpr int fraction_bits = std::numeric_limits<Float>::digits - 1;
  static constexpr int bias = std::numeric_limits<Float>::max_exponent - 1;
  static constexpr Bits sign = Bits{1} << (8 * sizeof(Float) - 1);
  static constexpr Bits infinity = std::bit_cast<Bits>(std::numeric_limits<Float>::infinity());

  static constexpr Bits power_of_two(int exponent) {
    return Bits(bias + exponent) << fraction_bits;
  }
};

/// `bits`, with what makes dropping its low `Shift` bits round to nearest, ties to even.
/// Bits is an unsigned integer, or a vector of them.
template <int Shift, class Bits>
TFKEEP_KERNEL_INLINE Bits with_rounding(const Bits& bits) {
  return bits + Bits((1ULL << (Shift - 1)) - 1) + ((bits >> Shift) & Bits(1));
}

/// The code nearest to |value| if the format's exponent had no end: above largest() is overflow.
template <NarrowFloat Format, class Float>
TFKEEP_KERNEL_INLINE auto narrow_magnitude(Float value) {
  using Wide = WideFloat<Float>;
  using Bits = typename Wide::Bits;
  constexpr int shift = Wide::fraction_bits - Format.fraction_bits;
  const Bits bits = std::bit_cast<Bits>(value) & ~Wide::sign;
  const Bits normal = (with_rounding<shift>(bits) - Wide::power_of_two(-Format.bias)) >> shift;
  if constexpr (Format.bias == Wide::bias) return normal;
  // Adding this leaves the value, rounded by the processor, in the low bits.
  constexpr Bits magic = Wide::power_of_two(1 - Format.bias + shift);
  const Bits subnormal =
      std::bit_cast<Bits>(std::bit_cast<Float>(bits) + std::bit_cast<Float>(magic)) - magic;
  return bits < Wide::power_of_two(1 - Format.bias) ? subnormal : normal;
}

/// Overflow gives infinity, else NaN, else the largest value. A NaN keeps what fits of its payload,
/// so that widening and narrowing again changes no bit.
template <NarrowFloat Format, class Float>
TFKEEP_KERNEL_INLINE std::uint32_t narrow(Float value) {
  using Wide = WideFloat<Float>;
  using Bits = typename Wide::Bits;
  using enum NarrowFloat::Specials;
  const Bits bits = std::bit_cast<Bits>(value);
  const Bits sign = (bits & Wide::sign) != 0 ? Format.sign() : 0;
  const bool is_nan = (bits & ~Wide::sign) > Wide::infinity;
  constexpr Bits ceiling = Format.largest() + (Format.specials == None ? 0 : 1);
  Bits code = narrow_magnitude<Format>(value);
  code = code < ceiling ? code : ceiling;
  if constexpr (Format.specials == Ieee) {
    const Bits payload =
        (bits >> (Wide::fraction_bits - Format.fraction_bits)) & Format.fraction_mask();
    constexpr Bits quiet = Bits{1} << (Format.fraction_bits - 1);
    code |= is_nan ? (payload != 0 ? payload : quiet) : 0;
  }
  if constexpr (Format.specials == UnsignedZero)
    return static_cast<std::uint32_t>(code == 0 ? 0 : code | sign);
  if constexpr (Format.specials == None) code = is_nan ? 0 : code;
  return static_cast<std::uint32_t>(code | sign);
}

template <NarrowFloat Format>
TFKEEP_KERNEL_INLINE float widen(std::uint32_t code) {
  using Wide = WideFloat<float>;
  using enum NarrowFloat::Specials;
  constexpr int shift = Wide::fraction_bits - Format.fraction_bits;
  if constexpr (Format.bias == Wide::bias) {
    return std::bit_cast<float>(code << shift);
  } else {
    const std::uint32_t magnitude = code & (Format.sign() - 1);
    const std::uint32_t sign = (code & Format.sign()) != 0 ? Wide::sign : 0;
    constexpr auto least =
        std::bit_cast<float>(Wide::power_of_two(1 - Format.bias - Format.fraction_bits));
    const auto subnormal = std::bit_cast<std::uint32_t>(
        static_cast<float>(static_cast<std::int32_t>(magnitude)) * least);
    const std::uint32_t normal = (magnitude << shift) + Wide::power_of_two(-Format.bias);
    std::uint32_t bits = magnitude <= Format.fraction_mask() ? subnormal : normal;
    const bool special =
        Format.specials == UnsignedZero ? code == Format.sign() : magnitude > Format.largest();
    bits =
        special ? Wide::infinity | (Format.specials == Ieee ? magnitude << shift : 1U << 22) : bits;
    return std::bit_cast<float>(bits | sign);
  }
}

}  // namespace tfkeep::kernels
