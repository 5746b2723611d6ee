#pragma once

#include <tfkeep/csv_options.h>
#include <tfkeep/example.h>
#include <tfkeep/record_writer.h>
#include <tfkeep/runtime.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace tfkeep {

enum class DatasetFormat { Records, JsonLines, JsonArray, Csv, Parquet };
inline constexpr const char* dataset_format_names[] = {"tfrecord", "jsonl", "json", "csv",
                                                       "parquet"};

struct Split {
  std::string name;
  double fraction = 0;
};

struct ConvertRecordsOptions {
  // Reading.
  /// Which split of the inputs to take, as in DatasetOptions.
  std::string from_split;
  /// In place of that, converts each split to an output of its own, named as for `splits`.
  bool keep_splits = false;
  CsvOptions csv;
  /// '.' or ','. If unset, the one that the table's numbers show.
  std::optional<char> decimal_mark;
  /// Of CSV and JSON, as iconv names it; empty for UTF-8.
  std::string encoding;
  /// Overrides the inferred kind of these columns.
  std::map<std::string, FeatureKind> types;
  /// Leaves out, and counts, each row or image that would otherwise be an error.
  bool skip_bad_rows = false;
  /// A column of file names, whose images join each row as the image/... features.
  std::string image_column;
  /// What those names are relative to; if empty, the first table's folder.
  std::filesystem::path image_root;

  // Choosing. The names are the input's, before any renaming.
  std::vector<std::string> select;  ///< If empty, every feature.
  std::vector<std::string> drop;
  std::map<std::string, std::string> rename;
  std::uint64_t skip = 0;
  std::optional<std::uint64_t> take;

  // Writing.
  std::optional<DatasetFormat> format;  ///< If unset, the output's suffix decides.
  WriteOptions write;
  /// At most one of these two. Shards hold consecutive records.
  std::optional<std::uint64_t> shards;
  std::optional<std::uint64_t> shard_size;  ///< In bytes of uncompressed records.
  /// The fractions must add up to 1. Each split is a random sample, in the input's order.
  std::vector<Split> splits;
  bool shuffle = false;
  std::uint64_t seed = 0;  ///< For `shuffle` and `splits`.
  /// Leaves out the apostrophe that keeps a spreadsheet from running a CSV cell as a formula.
  bool raw_csv = false;

  Progress progress;  ///< Starts again with each pass over the input.

  /// Each number of these columns is kept as the 8 bytes of a double, for tf.io.decode_raw.
  std::set<std::string> float64_columns;
};

struct ConvertRecordsReport {
  struct File {
    std::filesystem::path path;
    std::uint64_t records = 0;
    std::uint64_t bytes = 0;
  };
  /// The type chosen for a column of a table or an array. The counts are over the whole input.
  struct Column {
    std::string name;
    FeatureKind kind = FeatureKind::None;
    bool is_feature_list = false;
    std::uint64_t missing = 0;  ///< Rows.
    std::uint64_t rounded = 0;  ///< Values that lost digits as float32.
  };

  std::uint64_t records = 0;
  std::vector<File> files;
  std::filesystem::path label_map;  ///< Written for folders of images by class.
  std::vector<Column> columns;
  std::uint64_t blank_rows = 0;
  std::uint64_t skipped_rows = 0;
  /// Sentences for the user, on all that was rounded, retyped or left out.
  std::vector<std::string> notices;
};

/// Converts TFRecord, CSV, JSON, Parquet, npy, npz or IDX files, or folders of images, on all cores
/// and in bounded memory. The inputs are named as for Dataset and must be of one format, which
/// their content shows. The outputs appear whole or not at all, in the place of any earlier
/// layout of that name, and replace an input only if nothing is lost. docs/records.md has the
/// rules.
ConvertRecordsReport convert_records(const std::vector<std::filesystem::path>& inputs,
                                     const std::filesystem::path& output,
                                     const ConvertRecordsOptions& options = {});

}  // namespace tfkeep
