// Highway's vectors as Numbers, and their way to and from memory. Included once for each
// instruction set.

#if defined(TFKEEP_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TFKEEP_LANES_INL_H
#undef TFKEEP_LANES_INL_H
#else
#define TFKEEP_LANES_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/update/pass.h"

HWY_BEFORE_NAMESPACE();
namespace tfkeep::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Formulas are compiled for no instruction set in particular. A copy constructor of its own makes a
// type travel in memory, so both sides agree on how to pass it even where nothing is inlined.
// NOLINTBEGIN(modernize-use-equals-default)
template <class T>
struct Condition {
  explicit Condition(hn::Mask<hn::ScalableTag<T>> lanes) : mask(lanes) {}
  Condition(const Condition& other) : mask(other.mask) {}
  hn::Mask<hn::ScalableTag<T>> mask;
};

template <class T>
struct Lanes {
  using Tag = hn::ScalableTag<T>;
  static constexpr std::size_t width = hn::MaxLanes(Tag());

  Lanes(T value) : vector(hn::Set(Tag(), value)) {}
  Lanes(hn::Vec<Tag> values) : vector(values) {}
  Lanes(const Lanes& other) : vector(other.vector) {}
  Lanes& operator=(const Lanes& other) = default;

  Lanes operator+(const Lanes& other) const { return hn::Add(vector, other.vector); }
  Lanes operator-(const Lanes& other) const { return hn::Sub(vector, other.vector); }
  Lanes operator*(const Lanes& other) const { return hn::Mul(vector, other.vector); }
  Lanes operator/(const Lanes& other) const { return hn::Div(vector, other.vector); }
  Lanes operator&(const Lanes& other) const { return hn::And(vector, other.vector); }
  Lanes operator>>(int bits) const { return hn::ShiftRightSame(vector, bits); }
  Condition<T> operator<(const Lanes& other) const {
    return Condition<T>(hn::Lt(vector, other.vector));
  }
  Condition<T> operator==(const Lanes& other) const {
    return Condition<T>(hn::Eq(vector, other.vector));
  }

  hn::Vec<Tag> vector;
};
// NOLINTEND(modernize-use-equals-default)

template <class T>
inline Lanes<T> select(const Condition<T>& condition, const Lanes<T>& yes, const Lanes<T>& no) {
  return hn::IfThenElse(condition.mask, yes.vector, no.vector);
}

template <class T>
inline Lanes<T> square_root(const Lanes<T>& x) {
  return hn::Sqrt(x.vector);
}

template <class T>
inline Lanes<T> magnitude(const Lanes<T>& x) {
  return hn::Abs(x.vector);
}

template <class T>
inline Lanes<T> raised(const Lanes<T>& x, T exponent) {
  const hn::ScalableTag<T> tag;
  T values[Lanes<T>::width];
  hn::StoreU(x.vector, tag, values);
  for (T& value : values) value = std::pow(value, exponent);
  return hn::LoadU(tag, values);
}

/// As ScalarMemory, a vector at a time.
template <class T, bool Mixed>
struct VectorMemory {
  using Number = Lanes<T>;
  using Loaded = Number;
  using Tag = hn::ScalableTag<T>;
  using Words = hn::Rebind<std::uint32_t, Tag>;
  using Codes = hn::Rebind<std::uint16_t, Tag>;
  using Halves = hn::Rebind<hwy::float16_t, Tag>;
  static constexpr std::size_t width = Number::width;
  static constexpr bool mixes_types = Mixed;

  static Number load(const Floats& floats, std::size_t at) {
    if constexpr (Mixed) {
      if (floats.dtype != DType::Float32) {
        return widened(floats.dtype,
                       hn::LoadU(Codes(), reinterpret_cast<std::uint16_t*>(floats.data) + at));
      }
    }
    return hn::LoadU(Tag(), reinterpret_cast<T*>(floats.data) + at);
  }

  static void store(const Floats& floats, std::size_t at, const Number& value) {
    if constexpr (Mixed) {
      if (floats.dtype != DType::Float32) {
        return hn::StoreU(narrowed(floats.dtype, value), Codes(),
                          reinterpret_cast<std::uint16_t*>(floats.data) + at);
      }
    }
    hn::StoreU(value.vector, Tag(), reinterpret_cast<T*>(floats.data) + at);
  }

  static Number rounded_to(DType dtype, const Number& value) {
    return widened(dtype, narrowed(dtype, value));
  }

 private:
  static Number widened(DType dtype, hn::Vec<Codes> codes) {
    if (dtype == DType::Float16) return hn::PromoteTo(Tag(), hn::BitCast(Halves(), codes));
    return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), codes)));
  }

  static hn::Vec<Codes> narrowed(DType dtype, const Number& value) {
    if (dtype == DType::Float16) return hn::BitCast(Codes(), hn::DemoteTo(Halves(), value.vector));
    // Highway's own conversion truncates. Rounding could carry a NaN's payload into its sign.
    const Lanes<std::uint32_t> bits = hn::BitCast(Words(), value.vector);
    const auto is_number = hn::RebindMask(Words(), hn::Eq(value.vector, value.vector));
    const auto rounded = hn::IfThenElse(is_number, with_rounding<16>(bits).vector, bits.vector);
    return hn::TruncateTo(Codes(), hn::ShiftRight<16>(rounded));
  }
};

}  // namespace tfkeep::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
