#include <tfkeep/ops.h>

#include <tfkeep/trace.h>

#include <bitset>

#include "kernels/ops/elements.h"
#include "kernels/ops/refusal.h"
#include "kernels/ops/strided_copy.h"
#include "kernels/results.h"
#include "kernels/tasks.h"

namespace tfkeep {
using namespace kernels;

namespace {

template <class Float>
void negate_imaginary_parts(const Tensor& tensor) {
  const auto values = tensor.mutable_values<std::complex<Float>>();
  run_ranges(values.size(), 4 * sizeof(Float), [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) values[i].imag(-values[i].imag());
  });
}

enum class Direction { Join, Split };

/// Copies between `whole` and `parts`. Each is `rows` rows, and a row of the whole is one of each
/// part.
template <Direction Way, class Element>
void exchange(const Tensor& whole, const std::vector<Tensor>& parts, std::size_t rows) {
  struct Part {
    Element* elements;
    std::size_t start, width;
  };
  std::vector<Part> placed;
  placed.reserve(parts.size());
  std::size_t width = 0;
  for (const Tensor& part : parts) {
    placed.push_back({elements_of<Element>(part), width, part.element_count() / rows});
    width += placed.back().width;
  }
  auto* elements = elements_of<Element>(whole);
  const auto copy = [](Element* of_whole, Element* of_part, std::size_t count) {
    Way == Direction::Join ? copy_run(of_part, count, of_whole)
                           : copy_run(of_whole, count, of_part);
  };

  constexpr std::size_t band = (16 << 10) / sizeof(Element);
  if (width <= band) {
    // A band of rows stays in the cache while each part takes its turn.
    run_ranges(rows, 2 * width * sizeof(Element), [&](std::size_t begin, std::size_t end) {
      const std::size_t height = std::max<std::size_t>(band / width, 16);
      for (std::size_t top = begin; top < end; top += height) {
        const std::size_t bottom = std::min(end, top + height);
        for (const Part part : placed) {
          Element* of_whole = elements + top * width + part.start;
          Element* of_part = part.elements + top * part.width;
          if (part.width == 1) {
            Way == Direction::Join ? copy_spaced(of_part, 1, bottom - top, of_whole, width)
                                   : copy_spaced(of_whole, width, bottom - top, of_part, 1);
            continue;
          }
          for (std::size_t left = bottom - top, stride = width; left > 0;
               --left, of_whole += stride, of_part += part.width) {
            copy(of_whole, of_part, part.width);
          }
        }
      }
    });
    return;
  }
  run_ranges(rows * width, 2 * sizeof(Element), [&](std::size_t at, std::size_t end) {
    std::size_t row = at / width;
    auto part = std::ranges::upper_bound(placed, at % width, {}, &Part::start) - 1;
    while (at < end) {
      const std::size_t offset = at - row * width - part->start;
      const std::size_t count = std::min(end - at, part->width - offset);
      copy(elements + at, part->elements + row * part->width + offset, count);
      at += count;
      if (++part == placed.end()) {
        part = placed.begin();
        ++row;
      }
    }
  });
}

template <Direction Way>
void exchange_along(std::size_t axis, const Tensor& whole, const std::vector<Tensor>& parts) {
  if (whole.element_count() == 0) return;
  with_element(whole.dtype(), [&]<class Element>(const Element&) {
    exchange<Way, Element>(whole, parts, size_between(whole.shape(), 0, axis));
  });
}

const Tensor& first_of(std::string_view op, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) refuse(op, "got no tensors");
  return tensors.front();
}

Tensor joined(const std::vector<Tensor>& tensors, std::size_t axis,
              std::vector<std::int64_t> sizes) {
  Tensor result = new_result(tensors.front().dtype(), Shape(std::move(sizes)));
  exchange_along<Direction::Join>(axis, result, tensors);
  return result;
}

}  // namespace

Tensor transpose(const Tensor& tensor, const std::optional<std::vector<std::int64_t>>& permutation,
                 bool conjugate) {
  const TraceSpan span("tfkeep transpose");
  const std::size_t rank = tensor.shape().rank();
  const std::vector<StridedAxis> own = axes_of(tensor.shape());
  std::vector<StridedAxis> view(own.rbegin(), own.rend());
  if (permutation) {
    std::bitset<Shape::max_rank> taken;
    for (std::size_t i = 0; i < std::min(rank, permutation->size()); ++i) {
      const std::size_t axis = axis_among("transpose", (*permutation)[i], rank, tensor);
      taken[axis] = true;
      view[i] = own[axis];
    }
    if (permutation->size() != rank || taken.count() != rank) {
      refuse("transpose", "{} is not a permutation of the axes of {}", list_text(*permutation),
             describe(tensor));
    }
  }
  std::vector<std::int64_t> sizes(rank);
  for (std::size_t i = 0; i < rank; ++i) sizes[i] = static_cast<std::int64_t>(view[i].size);
  Tensor result = copy_of_view(tensor, 0, view, Shape(std::move(sizes)));
  if (conjugate && tensor.dtype() == DType::Complex64) negate_imaginary_parts<float>(result);
  if (conjugate && tensor.dtype() == DType::Complex128) negate_imaginary_parts<double>(result);
  return result;
}

Tensor tile(const Tensor& tensor, const std::vector<std::int64_t>& multiples) {
  const TraceSpan span("tfkeep tile");
  std::vector<std::int64_t> sizes = tensor.shape().sizes();
  if (multiples.size() != sizes.size()) {
    refuse("tile", "got the multiples {} for {}, and takes one for each axis", list_text(multiples),
           describe(tensor));
  }
  std::vector<StridedAxis> view;
  view.reserve(2 * sizes.size());
  for (std::size_t i = 0; const StridedAxis& axis : axes_of(tensor.shape())) {
    if (multiples[i] < 0 || __builtin_mul_overflow(sizes[i], multiples[i], &sizes[i])) {
      refuse("tile", "cannot repeat {} by {}", describe(tensor), list_text(multiples));
    }
    view.insert(view.end(), {{static_cast<std::size_t>(multiples[i++]), 0}, axis});
  }
  return copy_of_view(tensor, 0, view, result_shape("tile", std::move(sizes)));
}

Tensor slice(const Tensor& tensor, const std::vector<std::int64_t>& begin,
             const std::vector<std::int64_t>& sizes) {
  const TraceSpan span("tfkeep slice");
  const Shape& shape = tensor.shape();
  std::vector<StridedAxis> view = axes_of(shape);
  std::vector<std::int64_t> taken = sizes;
  std::size_t first = 0;
  bool fits = begin.size() == shape.rank() && sizes.size() == shape.rank();
  for (std::size_t i = 0; fits && i < shape.rank(); ++i) {
    fits =
        begin[i] >= 0 && begin[i] <= shape[i] && sizes[i] >= -1 && sizes[i] <= shape[i] - begin[i];
    if (fits && sizes[i] == -1) taken[i] = shape[i] - begin[i];
    view[i].size = static_cast<std::size_t>(taken[i]);
    first += static_cast<std::size_t>(begin[i]) * view[i].stride;
  }
  if (!fits)
    refuse("slice", "the sizes {} from {} on do not lie within {}", list_text(sizes),
           list_text(begin), describe(tensor));
  return copy_of_view(tensor, first, view, Shape(std::move(taken)));
}

Tensor concat(const std::vector<Tensor>& tensors, std::int64_t axis) {
  const TraceSpan span("tfkeep concat");
  const Tensor& first = first_of("concat", tensors);
  const std::size_t along = axis_among("concat", axis, first.shape().rank(), first);
  std::vector<std::int64_t> sizes = first.shape().sizes();
  std::int64_t total = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.shape().rank() == sizes.size()) sizes[along] = tensor.shape()[along];
    if (tensor.dtype() != first.dtype() || tensor.shape().sizes() != sizes ||
        __builtin_add_overflow(total, sizes[along], &total)) {
      refuse("concat", "cannot join {} and {} along axis {}", describe(first), describe(tensor),
             axis);
    }
  }
  sizes[along] = total;
  return joined(tensors, along, std::move(sizes));
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis) {
  const TraceSpan span("tfkeep stack");
  const Tensor& first = first_of("stack", tensors);
  const std::size_t along = axis_among("stack", axis, first.shape().rank() + 1, first);
  for (const Tensor& tensor : tensors) {
    if (tensor.dtype() != first.dtype() || tensor.shape() != first.shape()) {
      refuse("stack", "got {} and {}, and takes one dtype and shape", describe(first),
             describe(tensor));
    }
  }
  std::vector<std::int64_t> sizes = first.shape().sizes();
  sizes.insert(sizes.begin() + static_cast<std::ptrdiff_t>(along), std::ssize(tensors));
  return joined(tensors, along, std::move(sizes));
}

std::vector<Tensor> unstack(const Tensor& tensor, std::int64_t axis,
                            std::optional<std::int64_t> count) {
  const TraceSpan span("tfkeep unstack");
  std::vector<std::int64_t> sizes = tensor.shape().sizes();
  const std::size_t along = axis_among("unstack", axis, sizes.size(), tensor);
  const std::int64_t size = sizes[along];
  if (count.value_or(size) != size) {
    refuse("unstack", "axis {} of {} does not have {} elements", axis, describe(tensor), *count);
  }
  sizes.erase(sizes.begin() + static_cast<std::ptrdiff_t>(along));
  const Shape shape(std::move(sizes));
  std::vector<Tensor> parts;
  parts.reserve(static_cast<std::size_t>(size));
  while (std::ssize(parts) < size) parts.push_back(new_result(tensor.dtype(), shape));
  exchange_along<Direction::Split>(along, tensor, parts);
  return parts;
}

}  // namespace tfkeep
