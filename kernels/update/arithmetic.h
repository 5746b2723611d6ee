#pragma once

// What a formula may use besides operators. A Number is a float, a double, or several of either;
// the types that hold several bring their own overloads of the first four functions.

#include <cmath>
#include <concepts>

#include "kernels/kernel_inline.h"

namespace tfkeep::kernels {

template <std::floating_point T>
TFKEEP_KERNEL_INLINE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

template <std::floating_point T>
TFKEEP_KERNEL_INLINE T square_root(T x) {
  return std::sqrt(x);
}

template <std::floating_point T>
TFKEEP_KERNEL_INLINE T magnitude(T x) {
  return std::fabs(x);
}

template <std::floating_point T>
TFKEEP_KERNEL_INLINE T raised(T x, T exponent) {
  return std::pow(x, exponent);
}

/// `first` if either is NaN.
template <class Number>
TFKEEP_KERNEL_INLINE Number larger(const Number& first, const Number& second) {
  return select(first < second, second, first);
}

/// NaN stays NaN.
template <class Number>
TFKEEP_KERNEL_INLINE Number clamped(const Number& x, const Number& low, const Number& high) {
  return select(high < x, high, larger(x, low));
}

/// Zeros and NaN stay as they are.
template <class Number>
TFKEEP_KERNEL_INLINE Number sign_of(const Number& x) {
  return select(Number(0) < x, Number(1), select(x < Number(0), Number(-1), x));
}

/// Moves `x` towards 0 by `amount`, and no further.
template <class Number>
TFKEEP_KERNEL_INLINE Number shrunk(const Number& x, const Number& amount) {
  return x - clamped(x, Number(0) - amount, amount);
}

}  // namespace tfkeep::kernels
