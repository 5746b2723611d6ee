#include <fmt/core.h>

#include "base/text.h"
#include "formats/compression/ordered_jobs.h"
#include "records/batch/arrow_export.h"
#include "records/convert/sinks/sink.h"
#include "records/example/decoder.h"
#include "records/parquet/loader.h"

namespace tfkeep::records {
namespace {

// In bytes of records. Arrow holds a row group in memory until it is complete.
constexpr std::size_t row_group_size = std::size_t{40} << 20;

/// Arrow spends microseconds on each column of a batch, so a wide table needs long ones.
std::size_t parquet_piece_size(std::size_t columns) {
  return std::clamp(columns * 3072, std::size_t{2} << 20, std::size_t{8} << 20);
}

class ParquetSink final : public Sink {
 public:
  ParquetSink(storage::OutputFile& file, const SinkContext& context)
      : fault_(ErrorCode::Unsupported, Location{file.target()}, "Arrow cannot write these records",
               "write .jsonl instead"),
        // Splits are written side by side.
        most_group_size_(row_group_size / std::max<std::size_t>(context.options.splits.size(), 1)),
        pieces_(std::min(parquet_piece_size(context.schema.features.size()), most_group_size_ / 2),
                context.schema.features.size(), [this](FrameBuffer& piece) {
                  jobs_.start([this, own = std::exchange(piece, {})] { return decode(own); });
                }) {
    for (const FeatureSchema& feature : context.schema.features) {
      if (feature.kind == FeatureKind::None) continue;
      columns_.emplace_back(feature.name, feature.kind, feature.is_feature_list);
      forms_.push_back({feature.is_scalar(), feature.is_text});
    }
    ArrowOwner<ArrowSchema> types;
    ArrowOwner<ArrowArray> no_rows;
    export_to_arrow(std::make_shared<Batch>(Batch{0, columns_}), forms_, types, no_rows);
    writer_ = parquet_module().create([&file](Bytes bytes) { file.append(bytes); }, types,
                                      thread_count());
  }

  void append(const RecordBlock& block) override { pieces_.append(block); }

  void finish() override {
    pieces_.flush();
    jobs_.finish();
    calling_arrow(fault_, [&] { writer_->close(); });
  }

 private:
  struct Piece {
    std::shared_ptr<const Batch> batch;
    std::size_t size;
  };

  [[nodiscard]] Piece decode(const FrameBuffer& records) const {
    BatchDecoder decoder(columns_);
    return {std::make_shared<Batch>(std::move(decoder.decode(records.block(), {}))),
            records.frames.size()};
  }

  void write(const Piece& piece) {
    ArrowOwner<ArrowSchema> types;
    ArrowOwner<ArrowArray> batch;
    export_to_arrow(piece.batch, forms_, types, batch);
    calling_arrow(fault_, [&] {
      if (group_size_ >= most_group_size_) {
        writer_->start_row_group();
        group_size_ = 0;
      }
      writer_->write(batch);
    });
    group_size_ += piece.size;
  }

  Error fault_;
  std::vector<Column> columns_;
  std::vector<ArrowForm> forms_;
  std::unique_ptr<ParquetWriter> writer_;
  std::size_t most_group_size_;
  std::size_t group_size_ = 0;
  formats::OrderedJobs<Piece> jobs_{2, [this](const Piece& piece) { write(piece); }};
  PieceCutter pieces_;
};

}  // namespace

std::unique_ptr<Sink> parquet_sink(storage::OutputFile& file, SinkContext& context) {
  return std::make_unique<ParquetSink>(file, context);
}

void check_parquet_schema(const SinkContext& context, std::vector<std::string>& notes) {
  require_one_column_each(context.schema, /*allow_kinds=*/false);
  std::size_t columns = 0;
  for (const FeatureSchema& feature : context.schema.features) {
    if (feature.kind != FeatureKind::None) {
      ++columns;
    } else if (!feature.is_feature_list || feature.steps.max != 0) {
      notes.push_back(fmt::format("feature {} has no kind in {}, where it is null",
                                  quote(feature.name), counted(feature.records, "record")));
    }
  }
  if (columns == 0 && context.schema.records != 0) {
    throw Error(ErrorCode::Unsupported,
                "the records have no features, and Parquet has no rows without columns",
                "write .jsonl instead");
  }
}

}  // namespace tfkeep::records
