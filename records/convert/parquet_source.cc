#include "base/parallel.h"
#include "records/convert/arrow_rows.h"
#include "records/convert/table_source.h"
#include "records/parquet/loader.h"

namespace tfkeep {
namespace {

Error unreadable(const std::filesystem::path& path) {
  return {ErrorCode::Corrupt, Location{path}, "the Parquet file cannot be read",
          "copy the file again"};
}

class ParquetTable final : public TableReader {
 public:
  ParquetTable(const std::shared_ptr<File>& file, std::set<std::string>& notices)
      : fault_(unreadable(file->path())), workers_(buffered_worker_count()) {
    ParquetModule& module = parquet_module();
    calling_arrow(fault_, [&] {
      reader_ = module.open([file](std::uint64_t offset,
                                   MutableBytes target) { return file->read_at(offset, target); },
                            *file->size(), thread_count());
      reader_->export_schema(schema_);
    });
    ArrowRows::describe(schema_, "", notices);
  }

  /// Arrow reads few columns no faster than one worker encodes them, and very many fill the memory.
  [[nodiscard]] std::size_t most_workers() const override {
    return schema_.n_children < 8 || schema_.n_children > 200 ? 2 : 4;
  }

  bool take_chunk(std::size_t worker) override {
    Worker& own = workers_[worker];
    own.batch.reset();
    bool found = false;
    calling_arrow(fault_, [&] {
      found = reader_->next(own.batch);
      if (!found && rows_ != reader_->rows())
        throw std::runtime_error("it has fewer rows than its footer says");
    });
    own.first_row = rows_ + 1;
    if (found) rows_ += static_cast<std::uint64_t>(own.batch.length);
    own.share_done =
        static_cast<double>(rows_) / static_cast<double>(std::max(reader_->rows(), rows_ + 1));
    return found;
  }

  void build(std::size_t worker, TableBuilder& builder) override {
    Worker& own = workers_[worker];
    if (!own.rows) own.rows.emplace(builder);
    try {
      own.rows->build(schema_, own.batch, own.first_row);
    } catch (const Error& error) {
      throw error.at(Location{fault_.path()});
    }
    builder.share_done = own.share_done;
  }

 private:
  struct Worker {
    ArrowOwner<ArrowArray> batch;
    std::uint64_t first_row = 0;
    double share_done = 0;
    std::optional<ArrowRows> rows;
  };

  Error fault_;
  std::unique_ptr<ParquetReader> reader_;
  ArrowOwner<ArrowSchema> schema_;
  std::vector<Worker> workers_;
  std::uint64_t rows_ = 0;
};

class ParquetSource final : public TableSource {
 public:
  using TableSource::TableSource;

 private:
  std::unique_ptr<TableReader> open(std::size_t& next) override {
    return std::make_unique<ParquetTable>(files.open_file(next++), notices);
  }
};

}  // namespace

std::unique_ptr<Source> parquet_source(Dataset files, SourceContext context) {
  return std::make_unique<ParquetSource>(std::move(files), context);
}

}  // namespace tfkeep
