#pragma once

#include <tfkeep/convert_records.h>
#include <tfkeep/dataset_schema.h>

#include <memory>

#include "records/dataset/frame_buffer.h"
#include "storage/output_file.h"

namespace tfkeep::records {

/// Writes records to one file, in one format. The file must outlive it.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void append(const RecordBlock& block) = 0;
  virtual void finish() = 0;
};

/// What the sinks of one conversion share. It outlives them.
struct SinkContext {
  DatasetFormat format = DatasetFormat::Records;
  Compression compression = Compression::None;
  const ConvertRecordsOptions& options;
  /// Of all the records, for every format but Records.
  DatasetSchema schema;
  std::uint64_t guarded_cells = 0;
};

std::unique_ptr<Sink> open_sink(storage::OutputFile& file, SinkContext& context);
std::unique_ptr<Sink> text_sink(storage::OutputFile& file, SinkContext& context);
std::unique_ptr<Sink> parquet_sink(storage::OutputFile& file, SinkContext& context);

/// Each throws Unsupported if the format cannot hold the schema, and notes what changes its form.
void check_text_schema(const SinkContext& context, std::vector<std::string>& notes);
void check_parquet_schema(const SinkContext& context, std::vector<std::string>& notes);

/// Throws Unsupported if one name needs two columns.
void require_one_column_each(const DatasetSchema& schema, bool allow_kinds);

/// For a second pass that finds other records than the first did.
Error changed_input();

/// Cuts records into pieces at places that depend only on the records.
class PieceCutter {
 public:
  /// A piece ends at `size` bytes, or sooner if every row is to have a cell for `columns`. `take`
  /// may swap it for a buffer to use next.
  PieceCutter(std::size_t size, std::size_t columns, std::function<void(FrameBuffer&)> take)
      : size_(size),
        most_records_(std::clamp<std::size_t>(most_cells / (columns + 1), 16, 16384)),
        take_(std::move(take)) {}

  void append(const RecordBlock& block) {
    for (const Bytes payload : block) {
      piece_.add(block_around(payload));
      if (piece_.frames.size() >= size_ || piece_.count == most_records_) flush();
    }
  }
  void flush() {
    if (piece_.count != 0) take_(piece_);
    piece_.clear();
  }

 private:
  static constexpr std::size_t most_cells = std::size_t{1} << 20;
  std::size_t size_;
  std::size_t most_records_;
  std::function<void(FrameBuffer&)> take_;
  FrameBuffer piece_;
};

}  // namespace tfkeep::records
