#pragma once

#include <deque>

#include "records/convert/sinks/output_names.h"
#include "records/convert/sinks/sink.h"
#include "records/dataset/earlier_output.h"

namespace tfkeep::records {

/// Shares records out among splits and shards. The files appear together in commit(), or not at
/// all.
class DatasetWriter {
 public:
  /// What one source will deliver.
  struct Input {
    std::string split;  ///< Empty unless it goes to an output of its own.
    std::uint64_t records = 0;
  };

  /// `inputs` may be empty, unless there are splits or a number of shards. The `destination` has
  /// the form Files if more than one file is written or replaced.
  DatasetWriter(const OutputNames& names, SinkContext& context, const std::vector<Input>& inputs,
                storage::Destination destination);

  /// With keep_splits, sends what follows to the next input's output.
  void start_next_split();
  void append(const RecordBlock& block);
  /// Completes the files, which can then be read back until the commit.
  std::vector<const storage::OutputFile*> finish(ConvertRecordsReport& report);
  /// Writes a label map too, if there are `class_names`.
  void commit(const std::vector<std::string>& class_names, const EarlierOutput& earlier,
              ConvertRecordsReport& report);

 private:
  struct Shard {
    std::unique_ptr<storage::OutputFile> file;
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
  void finish_part(Part& part);
  Part& draw_part();
  [[nodiscard]] std::unique_ptr<storage::OutputFile> open(const Path& path) const;

  const OutputNames& names_;
  SinkContext& context_;
  storage::Destination destination_;
  std::optional<std::uint64_t> total_;
  std::uint64_t written_ = 0;
  std::unique_ptr<storage::Output> set_;  ///< Null for a single file.
  std::deque<Part> parts_;
  std::size_t current_ = 0;  ///< The part that takes all records, unless they are drawn.
  std::vector<storage::Plan::NewFile> finished_;
};

}  // namespace tfkeep::records
