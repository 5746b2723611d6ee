#pragma once

#include <tfkeep/tensor.h>

#include <cstddef>
#include <vector>

namespace tfkeep::kernels {

/// An axis of a view: a step along it moves `stride` elements in the viewed tensor, perhaps 0.
struct StridedAxis {
  std::size_t size;
  std::size_t stride;
};

/// A tensor's own axes.
std::vector<StridedAxis> axes_of(const Shape& shape);

/// The view of `tensor` that starts at element `first`, copied in row-major order into a tensor of
/// `shape`, which has as many elements. This is every transpose, slice, tile and broadcast.
Tensor copy_of_view(const Tensor& tensor, std::size_t first, const std::vector<StridedAxis>& view,
                    Shape shape);

}  // namespace tfkeep::kernels
