#include "kernels/ops/strided_copy.h"

#include <bit>
#include <tuple>
#include <utility>

#include "kernels/ops/elements.h"
#include "kernels/results.h"
#include "kernels/tasks.h"

namespace tfkeep::kernels {
namespace {

struct Axis {
  std::size_t size = 1;
  std::size_t from = 0;
  std::size_t to = 0;
};

/// Without axes of size 1, with neighbours merged where they can be, and with the target's strides.
std::vector<Axis> simplified(const std::vector<StridedAxis>& view, std::size_t count) {
  std::vector<Axis> axes;
  axes.reserve(view.size() + 1);
  for (const StridedAxis& axis : view) {
    if (axis.size == 1) continue;
    count /= axis.size;
    if (!axes.empty() && axes.back().from == axis.size * axis.stride) {
      axes.back() = {axes.back().size * axis.size, axis.stride, count};
    } else {
      axes.push_back({axis.size, axis.stride, count});
    }
  }
  return axes;
}

Axis take(std::vector<Axis>& axes, std::vector<Axis>::iterator which) {
  const Axis axis = *which;
  axes.erase(which);
  return axis;
}

Axis take_last(std::vector<Axis>& axes) {
  return axes.empty() ? Axis{} : take(axes, axes.end() - 1);
}

template <std::size_t Half, class Vector, std::size_t... Lane>
Vector interleaved(Vector left, Vector right, std::index_sequence<Lane...>) {
  constexpr std::size_t lanes = sizeof...(Lane);
  return __builtin_shufflevector(left, right, (Half * lanes / 2 + Lane / 2 + Lane % 2 * lanes)...);
}

/// Transposes a square with 16 bytes a side, in registers that every processor has.
template <class Word, class Element>
[[gnu::always_inline]] inline void turn_square(const Element* from, std::size_t from_stride,
                                               Element* to, std::size_t to_stride) {
  typedef Word Vector __attribute__((vector_size(16)));  // NOLINT(modernize-use-using)
  constexpr std::size_t side = 16 / sizeof(Word);
  Vector rows[side];
#pragma GCC unroll 16
  for (std::size_t i = 0; i < side; ++i) std::memcpy(&rows[i], from + i * from_stride, 16);
#pragma GCC unroll 4
  for (std::size_t round = 1; round < side; round *= 2) {
    Vector mixed[side];
#pragma GCC unroll 8
    for (std::size_t i = 0; i < side / 2; ++i) {
      mixed[2 * i] = interleaved<0>(rows[i], rows[i + side / 2], std::make_index_sequence<side>());
      mixed[2 * i + 1] =
          interleaved<1>(rows[i], rows[i + side / 2], std::make_index_sequence<side>());
    }
#pragma GCC unroll 16
    for (std::size_t i = 0; i < side; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (std::size_t i = 0; i < side; ++i) std::memcpy(to + i * to_stride, &rows[i], 16);
}

/// Element (row, column) goes from row * rows.from + column * columns.from to row * rows.to +
/// column.
template <class Element>
void copy_plainly(const Element* from, Element* to, Axis rows, Axis columns) {
  if (columns.size < 8 && rows.size > columns.size) {
    for (std::size_t column = 0; column < columns.size; ++column) {
      copy_spaced(from + column * columns.from, rows.from, rows.size, to + column, rows.to);
    }
    return;
  }
  for (std::size_t row = 0; row < rows.size; ++row, from += rows.from, to += rows.to) {
    if (columns.from == 1) {
      std::copy_n(from, columns.size, to);
    } else if (columns.from == 0 && columns.size > 64) {
      std::fill_n(to, 32, *from);
      for (std::size_t done = 32; done < columns.size; done *= 2) {
        std::copy_n(to, std::min(done, columns.size - done), to + done);
      }
    } else {
      copy_spaced(from, columns.from, columns.size, to, 1);
    }
  }
}

template <class Element>
constexpr std::size_t tile_side = sizeof(Element) <= 4 ? 128 : 64;

/// The same for a tile whose source runs down its rows. Strides that are powers of two would make
/// the tile's lines evict each other, so it passes through a buffer, and each side is touched once.
template <class Element>
void copy_turning(const Element* from, Element* to, Axis rows, Axis columns) {
  if constexpr (sizeof(Element) <= 8) {
    using Word =
        std::tuple_element_t<std::countr_zero(sizeof(Element)),
                             std::tuple<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>>;
    constexpr std::size_t side = 16 / sizeof(Element);
    constexpr std::size_t pitch = tile_side<Element> + 64 / sizeof(Element);
    const std::size_t height = rows.size - rows.size % side;
    const std::size_t width = columns.size - columns.size % side;
    if (height > 0 && width > 0 && std::max(height, width) <= tile_side<Element>) {
      alignas(64) Element buffer[tile_side<Element> * pitch];
      for (std::size_t column = 0; column < width; column += side) {
        for (std::size_t row = 0; row < height; row += side) {
          turn_square<Word>(from + column * columns.from + row, columns.from,
                            buffer + row * pitch + column, pitch);
        }
      }
      copy_plainly(buffer, to, {height, pitch, rows.to}, {width, 1, 1});
      copy_plainly(from + width * columns.from, to + width, {height, 1, rows.to},
                   {columns.size - width, columns.from, 1});
      from += height;
      to += height * rows.to;
      rows.size -= height;
    }
  }
  copy_plainly(from, to, rows, columns);
}

/// Cuts the copy into tiles of two axes: the target's last, and the source's last if that is
/// another.
template <class Element>
void copy_tiles(const Element* from, Element* to, std::vector<Axis> outer) {
  const Axis columns = take_last(outer);
  const auto unit = std::ranges::find(outer, std::size_t{1}, &Axis::from);
  const bool turning = columns.from > 1 && unit != outer.end();
  const Axis rows = turning ? take(outer, unit) : take_last(outer);
  constexpr std::size_t side = tile_side<Element>;
  const bool square = turning && std::min(rows.size, columns.size) * sizeof(Element) >= 16;
  const std::size_t area = (turning || columns.size < 8 ? 16 << 10 : 256 << 10) / sizeof(Element);
  const std::size_t width = std::min(columns.size, square    ? side
                                                   : turning ? area / std::min(rows.size, side)
                                                             : area);
  const std::size_t height =
      std::min(rows.size, square ? side : std::max<std::size_t>(area / width, 1));

  outer.push_back({(rows.size + height - 1) / height, height * rows.from, height * rows.to});
  outer.push_back({(columns.size + width - 1) / width, width * columns.from, width});
  std::size_t tiles = 1;
  for (const Axis& axis : outer) tiles *= axis.size;
  run_ranges(tiles, 2 * width * height * sizeof(Element), [&](std::size_t begin, std::size_t end) {
    const std::size_t rank = outer.size();
    std::vector<std::size_t> at(rank);
    std::size_t source = 0;
    std::size_t target = 0;
    for (std::size_t axis = rank, rest = begin; axis-- > 0; rest /= outer[axis].size) {
      at[axis] = rest % outer[axis].size;
      source += at[axis] * outer[axis].from;
      target += at[axis] * outer[axis].to;
    }
    for (std::size_t tile = begin; tile < end; ++tile) {
      (square ? copy_turning<Element>
              : copy_plainly<Element>)(from + source, to + target,
                                       {std::min(height, rows.size - at[rank - 2] * height),
                                        rows.from, rows.to},
                                       {std::min(width, columns.size - at[rank - 1] * width),
                                        columns.from, 1});
      for (std::size_t axis = rank; axis-- > 0;) {
        source += outer[axis].from;
        target += outer[axis].to;
        if (++at[axis] < outer[axis].size) break;
        source -= at[axis] * outer[axis].from;
        target -= at[axis] * outer[axis].to;
        at[axis] = 0;
      }
    }
  });
}

}  // namespace

std::vector<StridedAxis> axes_of(const Shape& shape) {
  std::vector<StridedAxis> axes(shape.rank());
  for (std::size_t axis = shape.rank(), stride = 1; axis-- > 0; stride *= axes[axis].size) {
    axes[axis] = {static_cast<std::size_t>(shape[axis]), stride};
  }
  return axes;
}

Tensor copy_of_view(const Tensor& tensor, std::size_t first, const std::vector<StridedAxis>& view,
                    Shape shape) {
  Tensor result = new_result(tensor.dtype(), std::move(shape));
  if (result.element_count() == 0) return result;
  with_element(tensor.dtype(), [&]<class Element>(const Element&) {
    copy_tiles(elements_of<Element>(tensor) + first, elements_of<Element>(result),
               simplified(view, result.element_count()));
  });
  return result;
}

}  // namespace tfkeep::kernels
