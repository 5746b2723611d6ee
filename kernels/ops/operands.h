#pragma once

// The dtypes that ops compute with.

#include <tfkeep/tensor.h>

#include <string_view>

#include "kernels/cast/element_codec.h"
#include "kernels/ops/refusal.h"

namespace tfkeep::kernels {

enum class Complex { Refused, Taken };

/// Refuses two dtypes, or one that is not an integer of 8 to 64 bits or a float of 16 to 64.
inline void require_operands(std::string_view op, const Tensor& left, const Tensor& right,
                             Complex complex) {
  using enum DType;
  if (left.dtype() != right.dtype())
    refuse(op, "got {} and {}, and takes one dtype", describe(left), describe(right));
  for (const DType dtype : {Float32, Float64, Float16, BFloat16, Int8, Int16, Int32, Int64, UInt8,
                            UInt16, UInt32, UInt64}) {
    if (left.dtype() == dtype) return;
  }
  if (complex == Complex::Taken && dtype_kind(left.dtype()) == DTypeKind::Complex) return;
  refuse(op, "cannot compute with {} and {}", describe(left), describe(right));
}

/// Whether require_operands() lets the dtypes of this codec pass.
template <class Codec>
constexpr bool is_operand_codec() {
  using Stored = typename Codec::Stored;
  return sizeof(Stored) > 1 || std::is_same_v<Codec, IntegerCodec<Stored>>;
}

}  // namespace tfkeep::kernels
