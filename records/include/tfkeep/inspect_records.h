#pragma once

#include <tfkeep/dataset_schema.h>
#include <tfkeep/histogram.h>
#include <tfkeep/statistics.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// A payload as indented lines that are safe for a terminal: an Example's features, another
/// protobuf message's tree of fields, or else its bytes. Images are described, and unless `whole`,
/// long values and lists are cut.
std::string describe_record(std::span<const std::byte> payload, bool whole = false);

/// A payload as exact JSON: {"features": {...}} with tagged lists, and "feature_lists" if it has
/// any; or {"payload": ...} if it is no Example.
std::string record_json(std::span<const std::byte> payload);

struct FeatureStats {
  struct TopValue {
    std::string value;  ///< An int64 in decimal; bytes cut to their first 64.
    std::uint64_t count = 0;
  };

  FeatureSchema schema;
  Statistics numbers;            ///< Of int64s and floats.
  std::int64_t least_int64 = 0;  ///< Exact, unlike the doubles in `numbers`.
  std::int64_t greatest_int64 = 0;
  Histogram histogram;
  /// Of int64s and bytes. There is a count of distinct values while they fit in memory; without
  /// one, the counts of the top values are lower bounds.
  std::optional<std::uint64_t> distinct;
  std::vector<TopValue> top;
};

struct DatasetStats {
  std::uint64_t records = 0;
  std::vector<FeatureStats> features;  ///< In the schema's order.
};

struct StatsOptions {
  std::size_t top_values = 5;
  std::size_t buckets = 10;
  Progress progress;
};

/// Reads the dataset twice. Throws as infer_schema() does.
DatasetStats dataset_stats(const Dataset& dataset, const StatsOptions& options = {});

struct ExtractFeaturesOptions {
  /// Bytes features. If empty, all that hold something other than text.
  std::vector<std::string> features;
  /// A feature whose first value, made safe, is added to each file's name.
  std::string name_feature;
  bool replace = false;
  Progress progress;
};

/// Writes each value to a file in `folder`, named for its record and its content, and returns their
/// number. All appear at the end, or none. Throws AlreadyExists if the folder has anything in it,
/// unless `replace` is set.
std::uint64_t extract_features(const Dataset& dataset, const std::filesystem::path& folder,
                               const ExtractFeaturesOptions& options = {});

}  // namespace tfkeep
