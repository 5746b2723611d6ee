#pragma once

#include <tfkeep/convert_records.h>

#include <string>

#include "base/paths.h"

namespace tfkeep::records {

/// What an output's name and the options say about the files to write.
class OutputNames {
 public:
  /// Throws InvalidArgument for options that contradict each other.
  OutputNames(const Path& output, const ConvertRecordsOptions& options);

  DatasetFormat format = DatasetFormat::Records;
  Compression compression = Compression::None;
  std::optional<std::uint64_t> shards;  ///< From the options, or from a name such as "data@4".
  bool is_sharded = false;
  bool has_splits = false;
  /// Stdout, a pipe or a device, where nothing can be taken back.
  bool is_in_place = false;

  /// "data-train.tfrecord"; the output itself if `split` is empty.
  [[nodiscard]] Path file(std::string_view split) const;
  /// "data-train.tfrecord-00000-of-00004.gz", but "data-train-00000-of-00004.csv".
  [[nodiscard]] Path shard(std::string_view split, std::uint64_t index, std::uint64_t count) const;
  [[nodiscard]] Path label_map() const { return folder_ / (stem_ + ".labels.txt"); }

 private:
  void check(const ConvertRecordsOptions& options) const;
  [[nodiscard]] std::string stem_of(std::string_view split) const;

  Path folder_;
  std::string stem_;
  std::string format_suffix_;
  std::string compression_suffix_;
  bool has_suffix_last_ = false;  ///< Whether a shard's numbers come before the format's suffix.
};

}  // namespace tfkeep::records
