#include <tfkeep/inspect_records.h>

#include <algorithm>
#include <map>

#include "base/name_table.h"
#include "records/schema_collector.h"

namespace tfkeep {
namespace {

constexpr std::size_t longest_key = 64;
// Shared among the features.
constexpr std::size_t most_counters = 400'000;

/// Counts values exactly while they fit, and then keeps the frequent ones (Misra and Gries).
class TopValues {
 public:
  explicit TopValues(std::size_t capacity) : capacity_(capacity) {}

  void add(std::string_view value) {
    if (value.size() > longest_key) {
      const std::size_t hash = std::hash<std::string_view>{}(value);
      long_key_.assign(value, 0, longest_key)
          .append(reinterpret_cast<const char*>(&hash), sizeof hash);
      value = long_key_;
    }
    const std::uint32_t number = keys_.number_of(value);
    if (number == counts_.size()) counts_.push_back(0);
    ++counts_[number];
    if (counts_.size() > capacity_) forget_rare_values();
  }

  void describe(std::size_t count, FeatureStats& stats) const {
    if (is_exact_) stats.distinct = counts_.size();
    std::vector<std::size_t> order;
    for (std::size_t number = 0; number < counts_.size(); ++number) {
      if (is_exact_ || counts_[number] > forgotten_) order.push_back(number);
    }
    std::ranges::stable_sort(order, std::greater{},
                             [&](std::size_t number) { return counts_[number]; });
    for (const std::size_t number : std::span(order).first(std::min(count, order.size()))) {
      const std::string& key = keys_[number];
      stats.top.push_back({stats.schema.kind == FeatureKind::Int64
                               ? std::to_string(load<std::int64_t>(key.data()))
                               : key.substr(0, longest_key),
                           counts_[number]});
    }
  }

 private:
  void forget_rare_values() {
    const NameTable keys = std::exchange(keys_, {});
    const std::vector<std::uint64_t> counts = std::exchange(counts_, {});
    std::vector<std::uint64_t> sorted = counts;
    const auto middle = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, middle);
    for (std::size_t number = 0; number < counts.size(); ++number) {
      if (counts[number] <= *middle) continue;
      keys_.number_of(keys[number]);
      counts_.push_back(counts[number] - *middle);
    }
    forgotten_ += *middle;
    is_exact_ = false;
  }

  std::size_t capacity_;
  NameTable keys_;
  std::vector<std::uint64_t> counts_;
  std::string long_key_;
  std::uint64_t forgotten_ = 0;  ///< The most by which a count may be short.
  bool is_exact_ = true;
};

using Key = std::tuple<std::string, bool, FeatureKind>;
using Values = std::map<Key, Column, std::less<>>;

/// Shows `visit` each block's values, a column for each feature, in the dataset's order.
void read_values(const Dataset& dataset, SchemaCollector& collector, const Progress& progress,
                 const std::function<void(const Key&, const Column&)>& visit) {
  std::vector<Values> values(RecordReader::max_workers());
  dataset.read_blocks(
      [&](const RecordBlock& block, std::size_t worker, std::size_t file) {
        collector.add(block, worker, dataset.files()[file], [&](const Batch& batch) {
          for (const Column& column : batch.columns) {
            if (column.value_count() == 0) continue;
            const auto key = std::tie(column.name, column.is_feature_list, column.kind);
            auto gathered = values[worker].find(key);
            if (gathered == values[worker].end())
              gathered = values[worker].try_emplace(key, "", column.kind).first;
            gathered->second.append_values(column, 0, column.value_count());
          }
        });
      },
      [&](const RecordBlock&, std::size_t worker, std::size_t) {
        std::erase_if(values[worker],
                      [](const auto& entry) { return entry.second.value_count() == 0; });
        for (auto& [key, column] : values[worker]) {
          visit(key, column);
          column.clear();
        }
      },
      progress);
}

void add_numbers(FeatureStats& stats, const Column& column) {
  if (column.kind == FeatureKind::Float)
    stats.numbers.append(statistics_of(Tensor::view_of(column.floats)));
  if (column.kind != FeatureKind::Int64) return;
  const auto [least, greatest] = std::ranges::minmax(column.int64s);
  const bool is_first = stats.numbers.element_count == 0;
  stats.least_int64 = is_first ? least : std::min(least, stats.least_int64);
  stats.greatest_int64 = is_first ? greatest : std::max(greatest, stats.greatest_int64);
  stats.numbers.append(statistics_of(Tensor::view_of(column.int64s)));
}

void add_to_histogram(FeatureStats& stats, const Column& column, std::size_t bucket_count) {
  const Statistics& numbers = stats.numbers;
  const Buckets buckets = numbers.min < numbers.max
                              ? Buckets::between(numbers.min, numbers.max, bucket_count)
                              : Buckets::equal(1);
  const Histogram part =
      column.kind == FeatureKind::Float
          ? buckets.count(std::span<const float>(column.floats))
          : buckets.count(std::vector<double>(column.int64s.begin(), column.int64s.end()));
  Histogram& total = stats.histogram;
  total.left_out += part.left_out;
  if (part.left_out == column.value_count()) return;
  total.edges = part.edges;
  total.counts.resize(part.counts.size());
  std::ranges::transform(total.counts, part.counts, total.counts.begin(), std::plus{});
}

}  // namespace

DatasetStats dataset_stats(const Dataset& dataset, const StatsOptions& options) {
  const Dataset files = dataset.spooled();
  std::map<Key, FeatureStats> features;
  SchemaCollector collector;
  read_values(files, collector, options.progress,
              [&](const Key& key, const Column& column) { add_numbers(features[key], column); });
  const DatasetSchema schema = collector.schema();

  const std::size_t capacity =
      std::clamp<std::size_t>(most_counters / (schema.features.size() + 1), 16, 4096);
  std::map<Key, TopValues> tops;
  read_values(files, collector, options.progress, [&](const Key& key, const Column& column) {
    if (features[key].numbers.finite() != 0)
      add_to_histogram(features[key], column, options.buckets);
    if (column.kind == FeatureKind::Float) return;
    TopValues& top = tops.try_emplace(key, capacity).first->second;
    for (const std::int64_t& value : column.int64s)
      top.add(text_of(std::as_bytes(std::span(&value, 1))));
    for (std::size_t at = 0; at + 1 < column.byte_offsets.size(); ++at) top.add(column.bytes(at));
  });

  DatasetStats stats{schema.records};
  for (const FeatureSchema& feature : schema.features) {
    const Key key{feature.name, feature.is_feature_list, feature.kind};
    FeatureStats& added = stats.features.emplace_back(std::move(features[key]));
    added.schema = feature;
    if (const auto top = tops.find(key); top != tops.end())
      top->second.describe(options.top_values, added);
  }
  return stats;
}

}  // namespace tfkeep
