#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "records/convert/sources/pandas_index.h"
#include "records/convert/sources/table_source.h"
#include "records/convert/types/arrow_rows.h"
#include "records/parquet/loader.h"

namespace tfkeep::records {
namespace {

Error unreadable(const Path& path) {
  return {ErrorCode::Corrupt, Location{path}, "the Parquet file cannot be read",
          "copy the file again"};
}

class ParquetTable final : public TableReader {
 public:
  explicit ParquetTable(const std::shared_ptr<File>& file)
      : fault_(unreadable(file->path())), workers_(buffered_worker_count()) {
    ParquetModule& module = parquet_module();
    calling_arrow(fault_, [&] {
      reader_ = module.open([file](std::uint64_t offset,
                                   MutableBytes target) { return file->read_at(offset, target); },
                            *file->size(), thread_count());
      reader_->export_schema(schema_);
    });
    index_ = named_range_index(schema_);
    if (index_ && index_->rows != reader_->rows()) index_.reset();
  }

  [[nodiscard]] const ArrowSchema& schema() const { return schema_; }

  [[nodiscard]] std::size_t most_workers() const override { return reader_->is_heavy() ? 2 : 4; }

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
      own.rows->build(schema_, own.batch, own.first_row, index_);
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
  std::optional<RangeColumn> index_;
  std::vector<Worker> workers_;
  std::uint64_t rows_ = 0;
};

class ParquetSource final : public TableSource {
 public:
  using TableSource::TableSource;

 private:
  std::unique_ptr<TableReader> open(std::size_t& next) override {
    const std::shared_ptr<File> file = files.open_file(next++);
    auto table = std::make_unique<ParquetTable>(file);
    try {
      arrow_notes_.add(table->schema());
    } catch (const Error& error) {
      throw error.at(Location{file->path()});
    }
    note_partitions(file->path().parent_path(), table->schema());
    return table;
  }

  /// Spark and Hive keep some columns only in the names of folders, such as year=2024.
  void note_partitions(Path folder, const ArrowSchema& schema) {
    for (; folder.filename().string().find('=') != std::string::npos;
         folder = folder.parent_path()) {
      std::string key = folder.filename().string();
      key.erase(key.find('='));
      if (has_column(schema, key)) continue;
      notes.insert(
          fmt::format("column {} is only in the folders' names, and was left out; "
                      "`python -m tfkeep.spark` keeps it",
                      quote(key)));
    }
  }

  ArrowNotes arrow_notes_{context.filter, notes};
};

}  // namespace

std::unique_ptr<Source> parquet_source(Dataset files, SourceContext context) {
  return std::make_unique<ParquetSource>(std::move(files), context);
}

}  // namespace tfkeep::records
