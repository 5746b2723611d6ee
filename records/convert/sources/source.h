#pragma once

#include <tfkeep/arrow.h>
#include <tfkeep/convert_records.h>
#include <tfkeep/dataset.h>

#include <functional>
#include <memory>

#include "records/convert/feature_filter.h"

namespace tfkeep::records {

/// Takes a source's records, as RecordReader::read_blocks() hands them out.
struct Receiver {
  using Visitor = std::function<void(const RecordBlock& block, std::size_t worker,
                                     const std::filesystem::path& origin)>;
  Visitor transform;
  Visitor consume;
  /// If false a source may leave the blocks' frames empty, and give only their counts.
  bool needs_frames = true;
};

/// An input of any format, as records. It can be read more than once.
class Source {
 public:
  virtual ~Source() = default;

  /// Makes one pass. Returns false if a late row changed a column's type: what was received is then
  /// void, and the next pass knows the type from the start.
  virtual bool read(const Receiver& receiver) = 0;
  /// Adds what the last pass found.
  virtual void describe(ConvertRecordsReport& /*report*/) const {}
  /// Whether a pass may be left early without leaving a type undecided.
  [[nodiscard]] virtual bool can_stop_early() const { return false; }
  /// For images, the name of each label in turn.
  [[nodiscard]] virtual std::vector<std::string> class_names() const { return {}; }
};

/// What every source is given; both outlive it.
struct SourceContext {
  const ConvertRecordsOptions& options;
  const FeatureFilter& filter;
  bool is_from_folder = false;  ///< If not, the user chose the files.
};

/// The source for the inputs' format. Adds to `notes`.
std::unique_ptr<Source> open_source(const std::vector<std::filesystem::path>& inputs,
                                    SourceContext context, std::vector<std::string>& notes);

std::unique_ptr<Source> csv_source(Dataset files, SourceContext context);
std::unique_ptr<Source> json_source(Dataset files, SourceContext context);
std::unique_ptr<Source> parquet_source(Dataset files, SourceContext context);
std::unique_ptr<Source> array_source(Dataset files, SourceContext context);
/// With `is_read_twice`, the records wait in a scratch file.
std::unique_ptr<Source> stream_source(ArrowArrayStream& stream, bool is_read_twice,
                                      SourceContext context);

/// Null unless the inputs are images, or folders that hold some.
std::unique_ptr<Source> image_folder_source(const std::vector<std::filesystem::path>& inputs,
                                            SourceContext context);
/// Joins to each record of `table` the image that options.image_column names, below `root`.
std::unique_ptr<Source> image_table_source(std::unique_ptr<Source> table,
                                           std::filesystem::path root, SourceContext context);

/// Counts the rows that skip_bad_rows leaves out, and throws the first if it is not set.
class SkippedRows {
 public:
  explicit SkippedRows(const ConvertRecordsOptions& options) : allowed_(options.skip_bad_rows) {}

  /// `first` is the fault of the first of `count` rows.
  void add(const Error& first, std::uint64_t count = 1);
  void describe(ConvertRecordsReport& report) const;

 private:
  bool allowed_;
  std::uint64_t count_ = 0;
  std::string first_;
};

}  // namespace tfkeep::records
