#include <tfkeep/runtime.h>
#include <tfkeep/trace.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/require.h"
#include "base/simd.h"
#include "base/threads/parallel.h"
#include "kernels/cast/blocks.h"
#include "kernels/results.h"
#include "kernels/statistics/reductions.h"
#include "train/embeddings/bags.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "train/embeddings/combine.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tfkeep::train::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Rows lie anywhere in a large table, so the time goes into waiting for memory.
constexpr std::int64_t rows_ahead = 16;
constexpr std::size_t cache_line = 64;

/// The common case, with each sum in registers: unweighted rows, of a multiple of `Count` vectors.
template <class Float, std::size_t Count>
void sum_in_registers(const TableRows& table, const Bags& bags, Combiner combiner,
                      std::size_t begin, std::size_t end, std::byte* output) {
  constexpr hn::ScalableTag<Float> tag;
  constexpr std::size_t lanes = hn::MaxLanes(tag);
  const std::int64_t* const splits = bags.splits.values<std::int64_t>().data();
  const std::int64_t* const ids = bags.ids.values<std::int64_t>().data();
  const std::int64_t last = splits[end] - 1;
  for (std::size_t bag = begin; bag < end; ++bag) {
    const auto scale = static_cast<Float>(bags.scale_of(bag, combiner));
    for (std::size_t column = 0; column < table.width(); column += Count * lanes) {
      const auto row_of = [&](std::int64_t entry) {
        return reinterpret_cast<const Float*>(table.row(ids[entry])) + column;
      };
      hn::Vec<decltype(tag)> sums[Count];
#pragma GCC unroll 4
      for (auto& sum : sums) sum = hn::Zero(tag);
      for (std::int64_t entry = splits[bag]; entry < splits[bag + 1]; ++entry) {
        const Float* const later = row_of(std::min(entry + rows_ahead, last));
        const Float* const row = row_of(entry);
#pragma GCC unroll 4
        for (std::size_t i = 0; i < Count; ++i) {
          __builtin_prefetch(later + i * lanes);
          sums[i] = hn::Add(sums[i], hn::LoadU(tag, row + i * lanes));
        }
      }
      Float* const result = reinterpret_cast<Float*>(output + bag * table.row_bytes()) + column;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < Count; ++i)
        hn::StoreU(hn::Mul(hn::Set(tag, scale), sums[i]), tag, result + i * lanes);
    }
  }
}

template <class Float>
void combine_bags(const TableRows& table, const Bags& bags, Combiner combiner,
                  std::optional<double> max_norm, std::size_t begin, std::size_t end,
                  std::byte* output) {
  const std::int64_t* const splits = bags.splits.values<std::int64_t>().data();
  const std::int64_t* const ids = bags.ids.values<std::int64_t>().data();
  const double* const weights = bags.weights ? bags.weights->values<double>().data() : nullptr;
  const std::size_t width = table.width();
  const std::size_t row_bytes = table.row_bytes();
  const std::size_t fetched_bytes = std::min(row_bytes, 8 * cache_line);
  const bool is_native = table.dtype() == dtype_of<Float>();
  // A plain lookup must keep a row's bits, which adding it to 0 would not.
  if (is_native && weights == nullptr && !max_norm &&
      bags.ids.element_count() > bags.shape.element_count()) {
    constexpr std::size_t lanes = hn::MaxLanes(hn::ScalableTag<Float>());
    if (width % (4 * lanes) == 0)
      return sum_in_registers<Float, 4>(table, bags, combiner, begin, end, output);
    if (width == 2 * lanes)
      return sum_in_registers<Float, 2>(table, bags, combiner, begin, end, output);
    if (width == lanes)
      return sum_in_registers<Float, 1>(table, bags, combiner, begin, end, output);
  }
  std::vector<Float> scratch(is_native ? 0 : 2 * width);

  for (std::size_t bag = begin; bag < end; ++bag) {
    Float* const sum =
        is_native ? reinterpret_cast<Float*>(output + bag * row_bytes) : scratch.data() + width;
    const double scale = bags.scale_of(bag, combiner);
    if (splits[bag] == splits[bag + 1]) std::fill_n(sum, width, 0);
    for (std::int64_t entry = splits[bag]; entry < splits[bag + 1]; ++entry) {
      const std::byte* const later = table.row(ids[std::min(entry + rows_ahead, splits[end] - 1)]);
      for (std::size_t offset = 0; offset < fetched_bytes; offset += cache_line)
        __builtin_prefetch(later + offset);

      const std::byte* const stored = table.row(ids[entry]);
      if (!is_native) kernels::load_numbers(table.dtype(), stored, width, scratch.data());
      const Float* const row = is_native ? reinterpret_cast<const Float*>(stored) : scratch.data();
      double weight = weights != nullptr ? scale * weights[entry] : scale;
      if (max_norm)
        weight *=
            *max_norm / std::max(std::sqrt(kernels::squared_distance({row, width}, 0)), *max_norm);
      const auto factor = static_cast<Float>(weight);
      if (entry == splits[bag]) {  // NOLINT(bugprone-branch-clone): it cannot see into the pragmas
#pragma omp simd
        for (std::size_t i = 0; i < width; ++i) sum[i] = factor * row[i];
      } else {
#pragma omp simd
        for (std::size_t i = 0; i < width; ++i) sum[i] += factor * row[i];
      }
    }
    if (!is_native) kernels::store_numbers(sum, width, table.dtype(), output + bag * row_bytes);
  }
}

}  // namespace tfkeep::train::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tfkeep::train {

Tensor combine(const TableRows& table, const Bags& bags, Combiner combiner,
               std::optional<double> max_norm) {
  const TraceSpan span("tfkeep embedding lookup");
  if (max_norm && !(*max_norm > 0)) refuse("embedding lookup: max_norm must be positive");
  Tensor result = kernels::new_result(table.dtype(), table.shape_under(bags.shape));
  const auto combine_range = kernels::fits_float(table.dtype())
                                 ? TFKEEP_SIMD_DISPATCH(combine_bags<float>)
                                 : TFKEEP_SIMD_DISPATCH(combine_bags<double>);

  constexpr std::size_t bytes_per_task = std::size_t{512} << 10;
  const std::size_t count = bags.shape.element_count();
  const std::size_t tasks =
      std::min(count, 1 + bags.ids.element_count() * std::max<std::size_t>(table.row_bytes(), 64) /
                              bytes_per_task);
  parallel_for(tasks, thread_count(), [&](std::size_t task, std::size_t) {
    const std::size_t begin = count * task / tasks;
    const std::size_t end = count * (task + 1) / tasks;
    const auto splits = bags.splits.values<std::int64_t>();
    table.check(
        bags.ids.values<std::int64_t>().subspan(splits[begin], splits[end] - splits[begin]));
    combine_range(table, bags, combiner, max_norm, begin, end, result.mutable_bytes().data());
  });
  return result;
}

}  // namespace tfkeep::train
#endif
