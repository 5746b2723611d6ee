#pragma once

#include <cstddef>

namespace tfkeep::kernels {

/// c = a b, for row-major matrices: `a` is rows by depth, and `b` depth by columns. None is empty.
template <class T>
struct MatrixProduct {
  const T* a;
  const T* b;
  T* c;
  std::size_t rows, depth, columns;
  /// From one row of `a` to the next.
  std::size_t a_stride = depth;
};

/// T is float, double, std::uint32_t or std::uint64_t. The thread count does not change the order
/// of summing. Eigen's product is fixed to one instruction set when it is compiled, hence this one.
template <class T>
void multiply(const MatrixProduct<T>& product);

}  // namespace tfkeep::kernels
