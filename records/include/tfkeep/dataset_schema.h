#pragma once

#include <tfkeep/dataset.h>
#include <tfkeep/parse_examples.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// The least and the greatest of some counts.
struct CountRange {
  std::uint64_t min = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t max = 0;

  [[nodiscard]] bool empty() const noexcept { return min > max; }
};

/// One feature. A name whose kind varies between records has an entry for each kind.
struct FeatureSchema {
  std::string name;
  FeatureKind kind = FeatureKind::None;
  bool is_feature_list = false;
  std::uint64_t records = 0;  ///< That have it, even without values.
  std::uint64_t values = 0;
  CountRange length;    ///< Values in a record, or in a step.
  CountRange steps;     ///< Of a feature list.
  bool is_text = true;  ///< Whether every bytes value is UTF-8.

  [[nodiscard]] bool is_scalar() const noexcept {
    return !is_feature_list && length.min == 1 && length.max == 1;
  }
};

struct DatasetSchema {
  std::uint64_t records = 0;
  std::vector<FeatureSchema> features;  ///< By name, in byte order.

  [[nodiscard]] bool has_feature_lists() const noexcept;
};

/// Reads every record, or the first `limit`. Throws Corrupt for one that is not an Example or a
/// SequenceExample.
DatasetSchema infer_schema(const Dataset& dataset, std::optional<std::uint64_t> limit = {},
                           const Progress& progress = {});

/// A spec under which every record parses. A feature that some records lack has any length, so that
/// no default passes for a value. Features without one kind are left out.
ParseSpec spec_for(const DatasetSchema& schema);

/// A spec that reads the records as a table: a feature that always has one value is Fixed, even if
/// some records lack it, and text is text. Throws Unsupported for a feature of several kinds.
ParseSpec table_spec_for(const DatasetSchema& schema);

/// spec_for() as Python for tf.io, with a function `parse` for Dataset.map().
std::string python_spec(const DatasetSchema& schema);

/// What the start of a file shows.
struct RecordFileSummary {
  Compression compression = Compression::None;
  /// Exact if the file is short; otherwise judged from its first records and its size.
  std::uint64_t records = 0;
  bool is_exact = false;
  /// Of those first records; nullopt if they are not Examples.
  std::optional<DatasetSchema> schema;
};

/// Reads two megabytes at most, or two records. Throws as RecordReader does; ask is_record_file()
/// first.
RecordFileSummary summarize_record_file(const std::filesystem::path& path);

}  // namespace tfkeep
