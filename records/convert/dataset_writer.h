#pragma once

#include <deque>

#include "base/workspace.h"
#include "records/convert/output_names.h"
#include "records/convert/sink.h"

namespace tfkeep {

/// Shares records out among splits and shards. The files appear together in commit(), or not at
/// all.
class DatasetWriter {
 public:
  /// `total`, the number of records to come, is needed for splits and for a number of shards.
  DatasetWriter(const OutputNames& names, SinkContext& context, std::optional<std::uint64_t> total,
                bool has_label_map);

  /// Throws AlreadyExists if files would be replaced, and the options do not allow it.
  static void require_room(const OutputNames& names, const ConvertRecordsOptions& options,
                           bool has_label_map);

  /// Throws InvalidArgument if a folder or pattern among `inputs` takes in an earlier output beside
  /// other files, whose records it would then hold twice.
  static void require_apart(const OutputNames& names, const ConvertRecordsOptions& options,
                            const std::vector<std::filesystem::path>& inputs);

  void append(const RecordBlock& block);
  /// Writes a label map too, if there are `class_names`.
  void commit(const std::vector<std::string>& class_names, ConvertRecordsReport& report);

 private:
  struct Shard {
    std::unique_ptr<OutputFile> file;
    std::uint64_t records = 0;
    std::uint64_t record_bytes = 0;
  };
  struct Part {
    std::string name;
    std::uint64_t total = 0;
    std::uint64_t written = 0;
    std::vector<Shard> shards;
    std::unique_ptr<Sink> sink;  ///< Of the last shard.
  };

  void append_to(Part& part, RecordBlock block);
  [[nodiscard]] std::uint64_t records_that_fit(const Part& part, const RecordBlock& block) const;
  void start_shard(Part& part);
  static void finish_shard(Part& part);
  Part& draw_part();
  [[nodiscard]] std::unique_ptr<OutputFile> open(const std::filesystem::path& path) const;

  const OutputNames& names_;
  SinkContext& context_;
  std::optional<std::uint64_t> total_;
  std::uint64_t written_ = 0;
  std::unique_ptr<Workspace> workspace_;  ///< Null for a single file.
  std::deque<Part> parts_;
};

}  // namespace tfkeep
