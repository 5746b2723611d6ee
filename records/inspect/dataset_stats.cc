#include <tfkeep/inspect_records.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/name_numbers.h"
#include "records/example/schema_collector.h"

namespace tfkeep {
using namespace records;

namespace {

constexpr std::size_t longest_key = 64;
constexpr std::size_t bytes_per_visit = 4096;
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
    if (forgotten_ == 0) stats.distinct = counts_.size();
    std::vector<std::size_t> order;
    for (std::size_t number = 0; number < counts_.size(); ++number) {
      if (counts_[number] > forgotten_) order.push_back(number);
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
    const NameNumbers keys = std::exchange(keys_, {});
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
  }

  std::size_t capacity_;
  NameNumbers keys_;
  std::vector<std::uint64_t> counts_;
  std::string long_key_;
  std::uint64_t forgotten_ = 0;  ///< The most by which a count may be short.
};

/// All that is learnt of one feature.
struct Tally {
  FeatureStats stats;
  std::optional<TopValues> top;
  Column waiting;  ///< Values that are too few yet to be worth a visit.
};

using Tallies = std::map<FeatureKey, Tally>;

Tally& tally_of(Tallies& tallies, const FeatureSchema& feature) {
  Tally& tally = tallies[{feature.name, feature.is_feature_list, feature.kind}];
  tally.waiting.kind = feature.kind;
  return tally;
}

/// The values of one block, on their way from a worker to the tallies.
struct alignas(128) Gathered {
  struct Run {
    const FeatureSchema* feature;
    std::size_t first;
    std::size_t count;
  };

  void add(const FeatureSchema& feature, const Column& column) {
    Column& pool = pools[static_cast<std::size_t>(column.kind)];
    pool.kind = column.kind;
    runs.push_back({&feature, pool.value_count(), column.value_count()});
    pool.append_values(column, 0, column.value_count());
  }

  std::array<Column, 4> pools;
  std::vector<Run> runs;
  std::unordered_map<const FeatureSchema*, Tally*> tallies;
};

/// Shows `visit` each feature's values, some hundreds at a time, in the dataset's order.
DatasetSchema read_values(const Dataset& dataset, Tallies& tallies, const Progress& progress,
                          const std::function<void(Tally&, const Column&)>& visit) {
  const auto flush = [&](Tally& tally) {
    if (tally.waiting.value_count() != 0) visit(tally, tally.waiting);
    tally.waiting = Column({}, tally.waiting.kind);
  };
  SchemaCollector collector;
  std::vector<Gathered> workers(RecordReader::max_workers());
  dataset.read_blocks(
      [&](const RecordBlock& block, std::size_t worker, std::size_t file) {
        collector.add(block, worker, dataset.files()[file],
                      std::bind_front(&Gathered::add, &workers[worker]));
      },
      [&](const RecordBlock&, std::size_t worker, std::size_t) {
        Gathered& own = workers[worker];
        for (const auto& [feature, first, count] : own.runs) {
          Tally*& tally = own.tallies[feature];
          if (tally == nullptr) tally = &tally_of(tallies, *feature);
          Column& waiting = tally->waiting;
          waiting.append_values(own.pools[static_cast<std::size_t>(feature->kind)], first, count);
          if (waiting.value_count() * 8 + waiting.byte_data.size() >= bytes_per_visit)
            flush(*tally);
        }
        own.runs.clear();
        for (Column& pool : own.pools) pool.clear();
      },
      progress);
  for (auto& [key, tally] : tallies) flush(tally);
  return collector.schema();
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
  Tallies tallies;
  const DatasetSchema schema =
      read_values(files, tallies, options.progress,
                  [](Tally& tally, const Column& column) { add_numbers(tally.stats, column); });

  const std::size_t capacity =
      std::clamp<std::size_t>(most_counters / (schema.features.size() + 1), 16, 4096);
  read_values(files, tallies, options.progress, [&](Tally& tally, const Column& column) {
    if (tally.stats.numbers.finite() != 0) add_to_histogram(tally.stats, column, options.buckets);
    if (column.kind == FeatureKind::Float) return;
    TopValues& top = tally.top ? *tally.top : tally.top.emplace(capacity);
    for (const std::int64_t& value : column.int64s)
      top.add(text_of(std::as_bytes(std::span(&value, 1))));
    for (std::size_t at = 0; at + 1 < column.byte_offsets.size(); ++at) top.add(column.bytes(at));
  });

  DatasetStats stats{schema.records};
  for (const FeatureSchema& feature : schema.features) {
    Tally& tally = tally_of(tallies, feature);
    FeatureStats& added = stats.features.emplace_back(std::move(tally.stats));
    added.schema = feature;
    if (tally.top) tally.top->describe(options.top_values, added);
  }
  return stats;
}

}  // namespace tfkeep
