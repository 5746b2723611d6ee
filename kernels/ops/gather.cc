#include <tfkeep/ops.h>

#include <tfkeep/trace.h>

#include "kernels/ops/elements.h"
#include "kernels/ops/indices.h"
#include "kernels/ops/refusal.h"
#include "kernels/results.h"
#include "kernels/tasks.h"

namespace tfkeep {
using namespace kernels;

namespace {

template <class Element>
void gather_rows(const Element* from, std::span<const std::int64_t> rows, std::size_t width,
                 Element* to) {
  constexpr std::size_t ahead = 16;
  if (width == 1) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (i + 4 * ahead < rows.size()) __builtin_prefetch(from + rows[i + 4 * ahead]);
      to[i] = from[rows[i]];
    }
    return;
  }
  const std::size_t fetched = std::min<std::size_t>(width * sizeof(Element), 256);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + ahead < rows.size()) {
      const auto* later =
          reinterpret_cast<const char*>(from + static_cast<std::size_t>(rows[i + ahead]) * width);
      for (std::size_t offset = 0; offset < fetched; offset += 64)
        __builtin_prefetch(later + offset);
    }
    std::copy_n(from + static_cast<std::size_t>(rows[i]) * width, width, to + i * width);
  }
}

}  // namespace

Tensor gather(const Tensor& tensor, const Tensor& indices, std::int64_t axis) {
  const TraceSpan span("tfkeep gather");
  const Shape& shape = tensor.shape();
  const std::size_t along = axis_among("gather", axis, shape.rank(), tensor);
  const Tensor wide = wide_indices("gather", indices);
  const std::span<const std::int64_t> rows = wide.values<std::int64_t>();
  require_in_range("gather", rows, shape, along);

  std::vector<std::int64_t> sizes = shape.sizes();
  sizes.insert(sizes.erase(sizes.begin() + static_cast<std::ptrdiff_t>(along)),
               indices.shape().sizes().begin(), indices.shape().sizes().end());
  Tensor result = new_result(tensor.dtype(), result_shape("gather", std::move(sizes)));
  if (result.element_count() == 0) return result;
  const std::size_t width = size_between(shape, along + 1, shape.rank());
  const std::size_t block = size_between(shape, along, shape.rank());
  with_element(tensor.dtype(), [&]<class Element>(const Element&) {
    const auto* from = elements_of<Element>(tensor);
    auto* to = elements_of<Element>(result);
    run_ranges(result.element_count() / width, 2 * width * sizeof(Element) + 16,
               [&](std::size_t begin, std::size_t end) {
                 while (begin < end) {
                   const std::size_t first = begin % rows.size();
                   const std::size_t count = std::min(end - begin, rows.size() - first);
                   gather_rows(from + begin / rows.size() * block, rows.subspan(first, count),
                               width, to + begin * width);
                   begin += count;
                 }
               });
  });
  return result;
}

}  // namespace tfkeep
