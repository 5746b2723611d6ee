#include "kernels/ops/matrix_product.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>

#include "base/simd.h"
#include "kernels/tasks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/matrix_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tfkeep::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A tile of the result stays in registers while a strip of `a`, in the first-level cache, meets a
// panel of `b`, in the second.
constexpr std::size_t tile_rows = 6;
constexpr std::size_t tile_vectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr std::size_t panel_depth = 384;

template <class T>
struct Matrix {
  T* data;
  std::size_t stride;
};

template <class Vector>
HWY_INLINE Vector add_product(Vector sum, Vector left, Vector right) {
  if constexpr (std::is_integral_v<hn::TFromV<Vector>>) {
    return hn::Add(sum, hn::Mul(left, right));
  } else {
    return hn::MulAdd(left, right, sum);
  }
}

template <std::size_t Rows, std::size_t Vectors, class T>
HWY_NOINLINE void multiply_tile(Matrix<const T> a, std::size_t rows, Matrix<const T> b,
                                std::size_t depth, Matrix<T> c, bool adding) {
  const hn::ScalableTag<T> tag;
  constexpr std::size_t lanes = hn::MaxLanes(tag);
  const T* strip[Rows];
  hn::Vec<decltype(tag)> sums[Rows][Vectors];
#pragma GCC unroll 8
  for (std::size_t i = 0; i < Rows; ++i) {
    strip[i] = a.data + std::min(i, rows - 1) * a.stride;
    const T* old = c.data + std::min(i, rows - 1) * c.stride;
#pragma GCC unroll 4
    for (std::size_t j = 0; j < Vectors; ++j) {
      sums[i][j] = hn::Zero(tag);
      __builtin_prefetch(old + j * lanes);
    }
  }
#pragma GCC unroll 2
  for (std::size_t k = 0; k < depth; ++k, b.data += b.stride) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Rows; ++i) {
      const auto factor = hn::Set(tag, strip[i][k]);
#pragma GCC unroll 4
      for (std::size_t j = 0; j < Vectors; ++j) {
        sums[i][j] = add_product(sums[i][j], factor, hn::LoadU(tag, b.data + j * lanes));
      }
    }
  }
#pragma GCC unroll 8
  for (std::size_t i = 0; i < Rows; ++i) {
    if (i >= rows) break;
#pragma GCC unroll 4
    for (std::size_t j = 0; j < Vectors; ++j) {
      T* to = c.data + i * c.stride + j * lanes;
      hn::StoreU(adding ? hn::Add(hn::LoadU(tag, to), sums[i][j]) : sums[i][j], tag, to);
    }
  }
}

/// The width of the narrowest tile that holds `columns`.
template <class T>
std::size_t covered_by_tile(std::size_t columns) {
  return std::max(std::bit_ceil(columns), hn::MaxLanes(hn::ScalableTag<T>()));
}

/// Up to tile_rows by `columns` of the result. The panel is padded to whole tiles. With
/// `may_spill`, each row may be written past its end, over later rows.
template <class T>
void multiply_strip(Matrix<const T> a, std::size_t rows, Matrix<const T> panel, std::size_t depth,
                    Matrix<T> c, std::size_t columns, bool adding, bool may_spill) {
  constexpr std::size_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  constexpr std::size_t width = tile_vectors * lanes;
  const std::size_t covered = covered_by_tile<T>(columns);
  const auto widest =
      rows == 1 ? multiply_tile<1, tile_vectors, T> : multiply_tile<tile_rows, tile_vectors, T>;
  const auto narrow =
      covered == lanes ? multiply_tile<tile_rows, 1, T> : multiply_tile<tile_rows, 2, T>;
  const auto tile = covered == width ? widest : narrow;
  if (columns == covered || may_spill) return tile(a, rows, panel, depth, c, adding);
  T edge[tile_rows * width];
  tile(a, rows, panel, depth, {edge, width}, false);
  for (std::size_t i = 0; i < rows; ++i) {
    T* to = c.data + i * c.stride;
#pragma omp simd
    for (std::size_t j = 0; j < columns; ++j)
      to[j] = adding ? to[j] + edge[i * width + j] : edge[i * width + j];
  }
}

template <class T>
void multiply_block(const MatrixProduct<T>& product, std::size_t top, std::size_t bottom,
                    std::size_t left, std::size_t right) {
  constexpr std::size_t lanes = hn::MaxLanes(hn::ScalableTag<T>());
  constexpr std::size_t width = tile_vectors * lanes;
  const T* const end_of_b = product.b + product.depth * product.columns;
  const std::size_t panels = (right - left + width - 1) / width;
  // With one strip each element of `b` is used once, so it is read where it lies, a few rows at a
  // time.
  const bool in_place = product.rows <= tile_rows && right - left >= width;
  const std::size_t most_depth = std::min<std::size_t>(in_place ? 16 : panel_depth, product.depth);
  const std::size_t panel_size = most_depth * width;
  const auto memory = std::make_unique_for_overwrite<T[]>(panels * panel_size + 64);
  T* packed = memory.get() + -reinterpret_cast<std::uintptr_t>(memory.get()) % 64 / sizeof(T);
  for (std::size_t first = 0; first < product.depth; first += most_depth) {
    const std::size_t depth = std::min(most_depth, product.depth - first);
    const T* b = product.b + first * product.columns + left;
    const std::size_t first_packed = in_place ? (right - left) / width : 0;
    for (std::size_t k = 0; k < depth; ++k) {
      for (std::size_t panel = first_packed; panel < panels; ++panel) {
        const T* from = b + k * product.columns + panel * width;
        T* to = packed + panel * panel_size + k * width;
        // Sums in the columns past `rest` are dropped, so any numbers will do there.
        const std::size_t rest = right - left - panel * width;
        if (static_cast<std::size_t>(end_of_b - from) >= width) {
          rest > lanes ? std::memcpy(to, from, width * sizeof(T))
                       : std::memcpy(to, from, lanes * sizeof(T));
        } else {
          std::fill(std::copy_n(from, rest, to), to + covered_by_tile<T>(rest), 0);
        }
      }
    }
    for (std::size_t row = top; row < bottom; row += tile_rows) {
      const bool may_spill =
          first == 0 && product.columns < width &&
          (row + tile_rows) * product.columns + width <= bottom * product.columns;
      for (std::size_t panel = 0; panel < panels; ++panel) {
        const std::size_t column = left + panel * width;
        multiply_strip<T>({product.a + row * product.a_stride + first, product.a_stride},
                          std::min(tile_rows, bottom - row),
                          panel < first_packed
                              ? Matrix<const T>{b + panel * width, product.columns}
                              : Matrix<const T>{packed + panel * panel_size, width},
                          depth, {product.c + row * product.columns + column, product.columns},
                          std::min(width, right - column), first > 0, may_spill);
      }
    }
  }
}

/// Rows of the product with a single column. Reading several rows at once keeps memory busy.
template <std::size_t Rows, class T>
void multiply_column(const MatrixProduct<T>& product, std::size_t top) {
  const hn::ScalableTag<T> tag;
  const std::size_t depth = product.depth;
  const std::size_t whole = depth - depth % hn::Lanes(tag);
  const T* a = product.a + top * product.a_stride;
  hn::Vec<decltype(tag)> sums[Rows];
#pragma GCC unroll 8
  for (auto& sum : sums) sum = hn::Zero(tag);
  for (std::size_t k = 0; k < whole; k += hn::Lanes(tag)) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Rows; ++i)
      sums[i] = add_product(sums[i], hn::LoadU(tag, a + i * product.a_stride + k),
                            hn::LoadU(tag, product.b + k));
  }
  T totals[Rows] = {};
  if (whole > 0) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Rows; ++i) totals[i] = hn::GetLane(hn::SumOfLanes(tag, sums[i]));
  }
  for (std::size_t k = whole; k < depth; ++k) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Rows; ++i) totals[i] += a[i * product.a_stride + k] * product.b[k];
  }
  std::copy_n(totals, Rows, product.c + top);
}

template <class T>
void multiply_part(const MatrixProduct<T>& product, std::size_t top, std::size_t bottom,
                   std::size_t left, std::size_t right) {
  if constexpr (std::is_same_v<T, std::uint64_t>) {  // Highway cannot multiply these.
    for (std::size_t row = top; row < bottom; ++row) {
      T* to = product.c + row * product.columns;
      std::fill(to + left, to + right, 0);
      for (std::size_t k = 0; k < product.depth; ++k) {
        const T factor = product.a[row * product.a_stride + k];
        const T* b = product.b + k * product.columns;
#pragma omp simd
        for (std::size_t j = left; j < right; ++j) to[j] += factor * b[j];
      }
    }
  } else if (product.columns == 1) {
    for (; top + 8 <= bottom; top += 8) multiply_column<8>(product, top);
    for (; top < bottom; ++top) multiply_column<1>(product, top);
  } else {
    multiply_block(product, top, bottom, left, right);
  }
}

}  // namespace tfkeep::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep::kernels {

namespace {

std::size_t pieces(std::size_t size, std::size_t piece) { return (size + piece - 1) / piece; }

/// For a result that is too small to share out: each task sums a layer of the depth.
template <class T>
void multiply_in_layers(const MatrixProduct<T>& product, std::size_t thickness, std::size_t cost) {
  const std::size_t size = product.rows * product.columns;
  const std::size_t layers = pieces(product.depth, thickness);
  // Padded so that two threads never write to one cache line.
  const std::size_t pitch = size + 128 / sizeof(T);
  const auto sums = std::make_unique_for_overwrite<T[]>(layers * pitch);
  run_tasks(layers, cost, [&](std::size_t layer) {
    const std::size_t first = layer * thickness;
    const MatrixProduct<T> part{
        product.a + first, product.b + first * product.columns,        &sums[layer * pitch],
        product.rows,      std::min(thickness, product.depth - first), product.columns,
        product.a_stride};
    TFKEEP_SIMD_DISPATCH(multiply_part<T>)(part, 0, part.rows, 0, part.columns);
  });
  std::copy_n(sums.get(), size, product.c);
  for (std::size_t layer = 1; layer < layers; ++layer) {
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) product.c[i] += sums[layer * pitch + i];
  }
}

}  // namespace

template <class T>
void multiply(const MatrixProduct<T>& product) {
  // In bytes of traffic that take as long.
  const std::size_t cost = (product.rows * product.columns / 64 + product.rows + product.columns) *
                               product.depth * sizeof(T) +
                           product.rows * product.columns * sizeof(T);
  const std::size_t width = (product.rows <= 6 ? 4096 : 1024) / sizeof(T);
  const std::size_t across = pieces(product.columns, width);
  if (across == 1 && product.rows <= 48 && cost >= least_parallel_bytes) {
    const std::size_t layers = std::min<std::size_t>(4 * cost / least_parallel_bytes, 64);
    return multiply_in_layers(product, 64 * pieces(product.depth, 64 * layers), cost);
  }
  const std::size_t workers = workers_for(cost);
  const std::size_t wanted_down = workers > 1 ? pieces(2 * workers, across) : 1;
  const std::size_t height = 24 * pieces(pieces(product.rows, wanted_down), 24);
  run_tasks(across * pieces(product.rows, height), cost, [&](std::size_t task) {
    const std::size_t top = task / across * height;
    const std::size_t left = task % across * width;
    TFKEEP_SIMD_DISPATCH(multiply_part<T>)(product, top, std::min(product.rows, top + height), left,
                                           std::min(product.columns, left + width));
  });
}

template void multiply(const MatrixProduct<float>&);
template void multiply(const MatrixProduct<double>&);
template void multiply(const MatrixProduct<std::uint32_t>&);
template void multiply(const MatrixProduct<std::uint64_t>&);

}  // namespace tfkeep::kernels
#endif
