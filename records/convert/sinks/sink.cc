#include "records/convert/sinks/sink.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/compression/deflater.h"

namespace tfkeep::records {
namespace {

class RecordSink final : public Sink {
 public:
  RecordSink(storage::OutputFile& file, const SinkContext& context)
      : output_(file, context.compression, context.options.write.level) {}

  void append(const RecordBlock& block) override { output_.append(block.frames); }
  void finish() override { output_.finish(); }

 private:
  formats::Deflater output_;
};

}  // namespace

std::unique_ptr<Sink> open_sink(storage::OutputFile& file, SinkContext& context) {
  if (context.format == DatasetFormat::Records) return std::make_unique<RecordSink>(file, context);
  return context.format == DatasetFormat::Parquet ? parquet_sink(file, context)
                                                  : text_sink(file, context);
}

void require_one_column_each(const DatasetSchema& schema, bool allow_kinds) {
  for (std::size_t index = 1; index < schema.features.size(); ++index) {
    const FeatureSchema& first = schema.features[index - 1];
    const FeatureSchema& second = schema.features[index];
    if (first.name != second.name) continue;
    if (first.is_feature_list != second.is_feature_list) {
      throw Error(
          ErrorCode::Unsupported,
          fmt::format(
              "{} is both a feature and a feature list, and a table has one column for a name",
              quote(first.name)),
          "leave it out with --drop");
    }
    if (!allow_kinds && first.kind != FeatureKind::None) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("feature {} is {} in some records and {} in others",
                              quote(first.name), kind_name(first.kind), kind_name(second.kind)),
                  "leave it out with --drop, or write .jsonl");
    }
  }
}

Error changed_input() {
  return {ErrorCode::Io, "the input changed while it was being read",
          "convert it again once it is complete"};
}

}  // namespace tfkeep::records
