#include <fmt/core.h>

#include "base/parallel.h"
#include "records/convert/arrow_rows.h"
#include "records/convert/table_source.h"
#include "records/parquet/module.h"

namespace tfkeep {
namespace {

class ParquetTable final : public TableReader {
 public:
  ParquetTable(const std::shared_ptr<File>& file, std::set<std::string>& notices)
      : path_(file->path()), workers_(buffered_worker_count()) {
    ParquetModule& module = parquet_module();
    blaming_file([&] {
      reader_ = module.open([file](std::uint64_t offset,
                                   MutableBytes target) { return file->read_at(offset, target); },
                            *file->size(), thread_count());
      reader_->export_schema(schema_);
    });
    ArrowRows::describe(schema_, "", notices);
  }

  bool take_chunk(std::size_t worker) override {
    Worker& own = workers_[worker];
    own.batch.reset();
    bool found = false;
    blaming_file([&] {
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
      throw error.at(Location{path_});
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

  template <class Action>
  void blaming_file(Action action) const {
    try {
      action();
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      throw Error(ErrorCode::Corrupt, Location{path_},
                  fmt::format("the Parquet file cannot be read ({})", error.what()),
                  "copy the file again");
    }
  }

  std::filesystem::path path_;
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
