#pragma once

// Each real dtype as a pair of functions: from its stored bits to a C++ number, and back.

#include <tfkeep/dtype.h>

#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/cast/narrow_float.h"
#include "kernels/unaligned.h"

namespace tfkeep::kernels {

template <class Float>
struct FloatCodec {
  using Stored = Float;
  [[gnu::always_inline]] static Float decode(Float stored) { return stored; }
  template <class Number>
  [[gnu::always_inline]] static Float encode(Number number) {
    return static_cast<Float>(number);
  }
};

template <NarrowFloat Format>
struct NarrowCodec {
  using Stored = std::conditional_t<(Format.sign() > 128), std::uint16_t, std::uint8_t>;
  static constexpr NarrowFloat format = Format;
  /// What a number is rounded to first. TensorFlow takes float64 to 16 bits through float32.
  template <class Number>
  using Via =
      std::conditional_t<sizeof(Stored) == 1 && std::is_same_v<Number, double>, double, float>;

  [[gnu::always_inline]] static float decode(Stored stored) { return widen<Format>(stored); }
  template <class Number>
  [[gnu::always_inline]] static Stored encode(Number number) {
    return static_cast<Stored>(narrow<Format>(static_cast<Via<Number>>(number)));
  }
};

/// An integer in the low `Bits` of an `Integer`.
template <class Integer, int Bits = 8 * sizeof(Integer)>
struct IntegerCodec {
  using Stored = Integer;
  using Unsigned = std::make_unsigned_t<Integer>;
  static constexpr int unused = 8 * sizeof(Integer) - Bits;
  static constexpr Integer least = std::numeric_limits<Integer>::min() >> unused;
  static constexpr Integer most = std::numeric_limits<Integer>::max() >> unused;

  [[gnu::always_inline]] static Integer decode(Integer stored) {
    return static_cast<Integer>(static_cast<Integer>(stored << unused) >> unused);
  }
  template <class Number>
  [[gnu::always_inline]] static Integer encode(Number number) {
    Integer value = 0;
    if constexpr (std::is_integral_v<Number>) {
      value = static_cast<Integer>(number);
    } else if (number > static_cast<Number>(least)) {
      value = number >= static_cast<Number>(most) ? most : static_cast<Integer>(number);
    } else if (number < 0) {
      value = least;
    }
    return static_cast<Integer>(static_cast<Unsigned>(value) &
                                (std::numeric_limits<Unsigned>::max() >> unused));
  }
};

struct BoolCodec {
  using Stored = std::uint8_t;
  [[gnu::always_inline]] static Stored decode(Stored stored) { return stored != 0 ? 1 : 0; }
  template <class Number>
  [[gnu::always_inline]] static Stored encode(Number number) {
    return number != 0 ? 1 : 0;
  }
};

/// Calls visit(Codec{}) for a dtype other than a string; for a complex one, with that of its parts.
template <class Visit>
[[gnu::always_inline]] inline auto with_codec(DType dtype, Visit visit) {
  using enum DType;
  // clang-format off
  switch (dtype) {
    case Float32: case Complex64:  return visit(FloatCodec<float>{});
    case Float64: case Complex128: return visit(FloatCodec<double>{});
    case Float16:                  return visit(NarrowCodec<float16_format>{});
    case BFloat16:                 return visit(NarrowCodec<bfloat16_format>{});
    case Float8E5M2:               return visit(NarrowCodec<e5m2_format>{});
    case Float8E4M3FN:             return visit(NarrowCodec<e4m3fn_format>{});
    case Float8E4M3FNUZ:           return visit(NarrowCodec<e4m3fnuz_format>{});
    case Float8E4M3B11FNUZ:        return visit(NarrowCodec<e4m3b11fnuz_format>{});
    case Float8E5M2FNUZ:           return visit(NarrowCodec<e5m2fnuz_format>{});
    case Float4E2M1FN:             return visit(NarrowCodec<e2m1fn_format>{});
    case Int2:                     return visit(IntegerCodec<std::int8_t, 2>{});
    case Int4:                     return visit(IntegerCodec<std::int8_t, 4>{});
    case Int8: case QInt8:         return visit(IntegerCodec<std::int8_t>{});
    case Int16: case QInt16:       return visit(IntegerCodec<std::int16_t>{});
    case Int32: case QInt32:       return visit(IntegerCodec<std::int32_t>{});
    case Int64:                    return visit(IntegerCodec<std::int64_t>{});
    case UInt2:                    return visit(IntegerCodec<std::uint8_t, 2>{});
    case UInt4:                    return visit(IntegerCodec<std::uint8_t, 4>{});
    case UInt8: case QUInt8:       return visit(IntegerCodec<std::uint8_t>{});
    case UInt16: case QUInt16:     return visit(IntegerCodec<std::uint16_t>{});
    case UInt32:                   return visit(IntegerCodec<std::uint32_t>{});
    case UInt64:                   return visit(IntegerCodec<std::uint64_t>{});
    default:                       return visit(BoolCodec{});
  }
  // clang-format on
}

}  // namespace tfkeep::kernels
