#include "kernels/ops/squared_norm.h"

#include <algorithm>
#include <numeric>

#include "base/simd.h"
#include "kernels/cast/blocks.h"
#include "kernels/tasks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/squared_norm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tfkeep::kernels::HWY_NAMESPACE {

template <class Float>
double sum_of_squares(const Tensor& tensor, std::size_t begin, std::size_t end) {
  constexpr std::size_t ways = 32;
  double sums[ways] = {};
  Float scratch[block_elements];
  for (std::size_t first = begin; first < end; first += block_elements) {
    const std::size_t count = std::min(block_elements, end - first);
    const Float* values = numbers_at(tensor, first, count, scratch);
    std::size_t i = 0;
    for (; i + ways <= count; i += ways) {
#pragma GCC unroll 32
      for (std::size_t way = 0; way < ways; ++way) {
        const double value = values[i + way];
        sums[way] += value * value;
      }
    }
    for (; i < count; ++i) sums[0] += static_cast<double>(values[i]) * values[i];
  }
  return std::accumulate(sums, sums + ways, 0.0);
}

}  // namespace tfkeep::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep::kernels {

std::vector<double> cpu_squared_norms(std::span<const Tensor* const> tensors) {
  struct Piece {
    std::size_t tensor, begin, end;
    double sum;
  };
  constexpr std::size_t piece_elements = 64 * block_elements;
  std::vector<Piece> pieces;
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::size_t count = tensors[i]->element_count();
    for (std::size_t begin = 0; begin < count; begin += piece_elements) {
      pieces.push_back({i, begin, std::min(count, begin + piece_elements), 0});
    }
    bytes += tensors[i]->byte_count();
  }
  run_tasks(pieces.size(), bytes, [&](std::size_t index) {
    Piece& piece = pieces[index];
    const Tensor& tensor = *tensors[piece.tensor];
    const auto sum = fits_float(tensor.dtype()) ? TFKEEP_SIMD_DISPATCH(sum_of_squares<float>)
                                                : TFKEEP_SIMD_DISPATCH(sum_of_squares<double>);
    piece.sum = sum(tensor, piece.begin, piece.end);
  });
  std::vector<double> sums(tensors.size());
  for (const Piece& piece : pieces) sums[piece.tensor] += piece.sum;
  return sums;
}

}  // namespace tfkeep::kernels
#endif
