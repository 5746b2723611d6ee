#include "base/threads/parallel.h"
#include "records/convert/sources/table_source.h"
#include "records/convert/types/json_rows.h"

namespace tfkeep::records {
namespace {

class JsonTable final : public TableReader {
 public:
  JsonTable(const std::shared_ptr<File>& file, const std::string& encoding)
      : reader_(file, encoding),
        workers_(buffered_worker_count()),
        file_size_(static_cast<double>(*file->size())) {}

  bool take_chunk(std::size_t worker) override { return reader_.read(workers_[worker].chunk); }

  void build(std::size_t worker, TableBuilder& builder) override {
    auto& [chunk, rows] = workers_[worker];
    if (!rows) rows.emplace(builder);
    reader_.split(chunk);
    builder.bad_rows = chunk.bad_rows();
    builder.blank_rows = chunk.blank_rows();
    builder.share_done = static_cast<double>(chunk.file_offset()) / file_size_;
    rows->build(chunk);
  }

 private:
  struct alignas(128) Worker {
    formats::JsonChunk chunk;
    std::optional<JsonRows> rows;
  };
  formats::JsonReader reader_;
  std::vector<Worker> workers_;
  double file_size_;
};

class JsonSource final : public TableSource {
 public:
  using TableSource::TableSource;

 private:
  std::unique_ptr<TableReader> open(std::size_t& next) override {
    files.will_read(next);
    return std::make_unique<JsonTable>(files.open_file(next++), context.options.encoding);
  }
};

}  // namespace

std::unique_ptr<Source> json_source(Dataset files, SourceContext context) {
  return std::make_unique<JsonSource>(std::move(files), context);
}

}  // namespace tfkeep::records
