#include <tfkeep/ops.h>

#include <tfkeep/trace.h>

#include <numeric>

#include "kernels/cast/blocks.h"
#include "kernels/ops/elements.h"
#include "kernels/ops/matrix_product.h"
#include "kernels/ops/operands.h"
#include "kernels/results.h"

namespace tfkeep {
using namespace kernels;

namespace {

constexpr std::string_view dot_op = "tensordot";

struct Axes {
  std::vector<std::int64_t> summed;
  std::vector<std::int64_t> free;
};

Axes split_axes(const Tensor& tensor, const std::vector<std::int64_t>& listed) {
  const std::size_t rank = tensor.shape().rank();
  Axes axes{.summed = listed};
  for (std::int64_t& axis : axes.summed)
    axis = static_cast<std::int64_t>(axis_among(dot_op, axis, rank, tensor));
  for (std::int64_t axis = 0; axis < static_cast<std::int64_t>(rank); ++axis) {
    if (std::ranges::count(axes.summed, axis) == 0) axes.free.push_back(axis);
  }
  if (axes.summed.size() + axes.free.size() != rank) {
    refuse(dot_op, "{} repeats an axis of {}", list_text(listed), describe(tensor));
  }
  return axes;
}

std::vector<std::int64_t> sizes_of(const Tensor& tensor, std::vector<std::int64_t> axes) {
  for (std::int64_t& axis : axes) axis = tensor.shape()[static_cast<std::size_t>(axis)];
  return axes;
}

/// The dtype to multiply in. Integers of either sign wrap alike.
DType working_type(DType dtype) {
  const DTypeKind kind = dtype_kind(dtype);
  if (kind == DTypeKind::Float && dtype_size(dtype) == 2) return DType::Float32;
  return dtype_size(dtype) < 4 ? DType::Int32 : dtype;
}

/// Aligned, in the working type, and with `leading` before `trailing`.
Tensor arranged(Tensor tensor, std::vector<std::int64_t> leading,
                const std::vector<std::int64_t>& trailing) {
  leading.insert(leading.end(), trailing.begin(), trailing.end());
  if (!std::ranges::is_sorted(leading)) tensor = transpose(tensor, leading);
  const DType dtype = working_type(tensor.dtype());
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(tensor.address()) % (dtype_size(dtype) / parts_of(dtype)) ==
      0;
  return dtype == tensor.dtype() && aligned ? tensor : cast(tensor, dtype);
}

template <class T>
void multiply_as(const Tensor& a, const Tensor& b, const Tensor& c, std::size_t depth) {
  MatrixProduct<T> product{elements_of<T>(a),
                           elements_of<T>(b),
                           elements_of<T>(c),
                           a.element_count() / depth,
                           depth,
                           b.element_count() / depth};
  if (parts_of(a.dtype()) == 1) return multiply(product);
  // A complex product is a real one in which each x + yi of b is the block [x y; -y x].
  const Tensor blocks =
      new_result(dtype_of<T>(), {4, static_cast<std::int64_t>(b.element_count())});
  const std::size_t width = 2 * product.columns;
  for (std::size_t k = 0; k < depth; ++k) {
    const T* row = product.b + k * width;
    T* turned = std::copy_n(row, width, elements_of<T>(blocks) + 2 * k * width);
    for (std::size_t j = 0; j < width; j += 2) {
      turned[j] = -row[j + 1];
      turned[j + 1] = row[j];
    }
  }
  multiply<T>({product.a, elements_of<T>(blocks), product.c, product.rows, 2 * depth, width});
}

}  // namespace

Tensor tensordot(const Tensor& a, const Tensor& b, const std::vector<std::int64_t>& a_axes,
                 const std::vector<std::int64_t>& b_axes) {
  const TraceSpan span("tfkeep tensordot");
  require_operands(dot_op, a, b, Complex::Taken);
  const Axes left = split_axes(a, a_axes);
  const Axes right = split_axes(b, b_axes);
  const std::vector<std::int64_t> summed = sizes_of(a, left.summed);
  if (summed != sizes_of(b, right.summed)) {
    refuse(dot_op, "the axes {} of {} do not match the axes {} of {}", list_text(a_axes),
           describe(a), list_text(b_axes), describe(b));
  }
  std::vector<std::int64_t> sizes = sizes_of(a, left.free);
  for (const std::int64_t size : sizes_of(b, right.free)) sizes.push_back(size);
  Shape shape = result_shape(dot_op, std::move(sizes));
  if (a.element_count() == 0 || b.element_count() == 0)
    return Tensor::zeros(a.dtype(), std::move(shape));

  const DType dtype = working_type(a.dtype());
  const bool wide = dtype_size(dtype) / parts_of(dtype) == 8;
  const bool whole =
      dtype_kind(dtype) == DTypeKind::Signed || dtype_kind(dtype) == DTypeKind::Unsigned;
  const auto multiply_all = whole ? (wide ? multiply_as<std::uint64_t> : multiply_as<std::uint32_t>)
                                  : (wide ? multiply_as<double> : multiply_as<float>);
  Tensor result = new_result(dtype, std::move(shape));
  multiply_all(arranged(a, left.free, left.summed), arranged(b, right.summed, right.free), result,
               Shape(summed).element_count());
  return dtype == a.dtype() ? result : cast(result, a.dtype());
}

Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t axes) {
  if (axes < 0 || axes > std::ssize(a.shape().sizes()) || axes > std::ssize(b.shape().sizes())) {
    refuse(dot_op, "cannot pair {} axes of {} and {}", axes, describe(a), describe(b));
  }
  std::vector<std::int64_t> last(static_cast<std::size_t>(axes));
  std::vector<std::int64_t> first(last.size());
  std::iota(last.begin(), last.end(), std::ssize(a.shape().sizes()) - axes);
  std::iota(first.begin(), first.end(), 0);
  return tensordot(a, b, last, first);
}

}  // namespace tfkeep
