#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

namespace tfkeep {

/// An element type, numbered as in TensorFlow's files.
enum class DType : int {
  Float32 = 1,
  Float64 = 2,
  Int32 = 3,
  UInt8 = 4,
  Int16 = 5,
  Int8 = 6,
  String = 7,
  Complex64 = 8,
  Int64 = 9,
  Bool = 10,
  QInt8 = 11,
  QUInt8 = 12,
  QInt32 = 13,
  BFloat16 = 14,
  QInt16 = 15,
  QUInt16 = 16,
  UInt16 = 17,
  Complex128 = 18,
  Float16 = 19,
  Variant = 21,  ///< Opaque bytes: a tensor list, or the state of a `tf.data` iterator.
  UInt32 = 22,
  UInt64 = 23,
  Float8E5M2 = 24,
  Float8E4M3FN = 25,
  Float8E4M3FNUZ = 26,
  Float8E4M3B11FNUZ = 27,
  Float8E5M2FNUZ = 28,
  Int4 = 29,  ///< This and the types below take the low bits of a whole byte.
  UInt4 = 30,
  Int2 = 31,
  UInt2 = 32,
  Float4E2M1FN = 33,
};

enum class DTypeKind { Float, Signed, Unsigned, Bool, Complex, Strings };

std::span<const DType> all_dtypes() noexcept;

/// TensorFlow's Python name, such as "float32".
std::string_view dtype_name(DType dtype) noexcept;
/// Bytes per element; 0 for String and Variant, whose elements vary.
std::size_t dtype_size(DType dtype) noexcept;
DTypeKind dtype_kind(DType dtype) noexcept;

std::optional<DType> dtype_from_number(std::int64_t number) noexcept;
/// The dtype of that name; also takes "half", "float", "double", and TensorFlow 1's suffix "_ref".
/// Throws InvalidArgument.
DType as_dtype(std::string_view name);
/// The dtype of that number in TensorFlow's enum, where a "_ref" type is 100 higher.
DType as_dtype(std::int64_t number);

/// The dtype of a C++ type.
template <class T>
constexpr DType dtype_of() {
  using Element = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Element, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_integral_v<Element>) {
    constexpr bool sign = std::is_signed_v<Element>;
    if (sizeof(Element) == 1) return sign ? DType::Int8 : DType::UInt8;
    if (sizeof(Element) == 2) return sign ? DType::Int16 : DType::UInt16;
    if (sizeof(Element) == 4) return sign ? DType::Int32 : DType::UInt32;
    return sign ? DType::Int64 : DType::UInt64;
  } else if constexpr (std::is_same_v<Element, float>) {
    return DType::Float32;
  } else if constexpr (std::is_same_v<Element, double>) {
    return DType::Float64;
  } else if constexpr (std::is_same_v<Element, std::complex<float>>) {
    return DType::Complex64;
  } else {
    static_assert(std::is_same_v<Element, std::complex<double>>, "no dtype has this C++ type");
    return DType::Complex128;
  }
}

}  // namespace tfkeep
