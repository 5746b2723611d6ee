#include <tfkeep/checkpoint_analysis.h>

#include <algorithm>

#include "base/tensor/shard_plan.h"
#include "base/tensor/tensor_scan.h"
#include "checkpoints/inspect/statistics_scan.h"
#include "kernels/cast/blocks.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

template <class Float>
Histogram count_values(const Buckets& buckets, const Tensor& values) {
  const std::size_t count = values.element_count() * kernels::parts_of(values.dtype());
  const Tensor scratch =
      Tensor::uninitialized(dtype_of<Float>(), {static_cast<std::int64_t>(count)});
  return buckets.count(std::span(
      kernels::numbers_at(values, 0, count, scratch.mutable_values<Float>().data()), count));
}

void add_histograms(const TensorSource& source, std::vector<TensorStatistics>& results,
                    std::size_t buckets, const Progress& progress) {
  TensorGroup tensors;
  std::vector<TensorStatistics*> spread;
  for (TensorStatistics& result : results) {
    const Statistics& statistics = result.statistics;
    result.histogram.left_out = statistics.nan + statistics.infinite();
    if (statistics.min == statistics.max) {
      result.histogram.edges = {statistics.min, statistics.max};
      result.histogram.counts = {static_cast<double>(statistics.finite())};
    } else if (statistics.min < statistics.max) {
      result.histogram.counts.resize(buckets);
      tensors.push_back(result.tensor);
      spread.push_back(&result);
    }
  }
  TensorScan scan = TensorScan::of(source, tensors);
  scan.progress = progress;
  scan.work = [&](ScanChunk& chunk) {
    const Statistics& statistics = spread[chunk.item]->statistics;
    const Tensor& values = chunk.values[0];
    const auto count =
        kernels::fits_float(values.dtype()) ? count_values<float> : count_values<double>;
    chunk.result = count(Buckets::between(statistics.min, statistics.max, buckets), values);
  };
  scan.merge = [&](ScanChunk& chunk) {
    auto& part = std::any_cast<Histogram&>(chunk.result);
    Histogram& total = spread[chunk.item]->histogram;
    total.edges = std::move(part.edges);
    std::ranges::transform(total.counts, part.counts, total.counts.begin(), std::plus{});
  };
  scan.run();
}

}  // namespace

TensorScan checkpoints::statistics_scan(const TensorSource& source, const TensorGroup& tensors,
                                        std::vector<Statistics>& results) {
  results.assign(tensors.size(), {});
  TensorScan scan = TensorScan::of(source, tensors);
  scan.work = [](ScanChunk& chunk) {
    chunk.result = chunk.values[0].holds_strings() ? Statistics{} : statistics_of(chunk.values[0]);
  };
  scan.merge = [&results](ScanChunk& chunk) {
    results[chunk.item].append(std::any_cast<Statistics&>(chunk.result));
  };
  return scan;
}

void checkpoints::collect_damage(std::vector<Damage>* damage, const std::string& tensor,
                                 const Error& error) {
  if (damage == nullptr || error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted)
    throw Error(error);
  damage->push_back({tensor, error});
}

std::vector<TensorStatistics> tensor_statistics(const TensorSource& source,
                                                const TensorGroup& tensors, std::size_t buckets,
                                                const Progress& progress,
                                                std::vector<Damage>* damage) {
  TensorGroup numeric = tensors;
  std::erase_if(numeric, [](const TensorInfo* tensor) { return dtype_size(tensor->dtype) == 0; });
  if (buckets > 0) Buckets::equal(buckets);  // Refuses too many before the first pass.
  const std::uint64_t passes = buckets > 0 ? 2 : 1;
  const auto progress_of_pass = [&](std::uint64_t pass) -> Progress {
    if (!progress) return {};
    return [&progress, passes, pass](std::uint64_t done, std::uint64_t total) {
      progress(pass * total + done, passes * total);
    };
  };

  std::vector<Statistics> statistics;
  TensorScan scan = statistics_scan(source, numeric, statistics);
  scan.progress = progress_of_pass(0);
  std::vector<bool> is_damaged(numeric.size());
  scan.failed = [&](std::size_t item, const Error& error) {
    collect_damage(damage, numeric[item]->name, error);
    is_damaged[item] = true;
  };
  scan.run();
  std::vector<TensorStatistics> results;
  results.reserve(numeric.size());
  for (std::size_t index = 0; index < numeric.size(); ++index) {
    if (!is_damaged[index]) results.push_back({numeric[index], statistics[index]});
  }
  if (buckets > 0) add_histograms(source, results, buckets, progress_of_pass(1));
  return results;
}

}  // namespace tfkeep
