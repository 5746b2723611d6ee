#include "records/parquet/module.h"

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>

#include "records/parquet/memory_pool.h"

namespace tfkeep::records {
namespace {

constexpr int many_columns = 200;
constexpr std::int64_t first_batch_rows = 1;

/// The system's heap takes less memory than Arrow's allocator, which is faster. Neither pool is
/// destroyed: Arrow's threads may free a buffer while the process exits.
arrow::MemoryPool* lean_pool() {
  static auto* const pool = new ReturningPool(arrow::system_memory_pool());
  return pool;
}
arrow::MemoryPool* fast_pool() {
  static auto* const pool = new ReturningPool(arrow::default_memory_pool());
  return pool;
}

bool has_heavy_pages(const parquet::FileMetaData& file) {
  if (file.num_columns() > many_columns) return true;
  for (int index = 0; index < file.num_row_groups(); ++index) {
    // Writers end a page only after a thousand values or so.
    const std::unique_ptr<parquet::RowGroupMetaData> group = file.RowGroup(index);
    if (group->total_byte_size() / std::max<std::int64_t>(group->num_rows(), 1024) > 32 << 10)
      return true;
  }
  return false;
}

/// Carries a callback's exception past Arrow, which passes only statuses.
class Failure {
 public:
  template <class Action>
  arrow::Status guard(Action action) noexcept {
    try {
      action();
      return arrow::Status::OK();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      exception_ = std::current_exception();
      return arrow::Status::IOError("the file failed");
    }
  }
  void require(const arrow::Status& status) {
    if (status.ok()) return;
    const std::lock_guard lock(mutex_);
    if (exception_) std::rethrow_exception(exception_);
    throw std::runtime_error(status.message().substr(0, status.message().find('\n')));
  }
  template <class Value>
  Value require(arrow::Result<Value> result) {
    require(result.status());
    return std::move(result).ValueUnsafe();
  }

 private:
  std::mutex mutex_;
  std::exception_ptr exception_;
};

class Input final : public arrow::io::RandomAccessFile, public Failure {
 public:
  Input(ParquetModule::ReadAt read_at, std::uint64_t size)
      : read_at_(std::move(read_at)), size_(static_cast<std::int64_t>(size)) {}

  arrow::Result<std::int64_t> GetSize() override { return size_; }
  arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Status Seek(std::int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  // Arrow builds ReadAt() from Seek() and these, under a lock.
  arrow::Result<std::int64_t> Read(std::int64_t size, void* out) override {
    std::size_t count = 0;
    ARROW_RETURN_NOT_OK(guard([&] {
      count = read_at_(static_cast<std::uint64_t>(position_),
                       {static_cast<std::byte*>(out), static_cast<std::size_t>(size)});
    }));
    position_ += static_cast<std::int64_t>(count);
    return static_cast<std::int64_t>(count);
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t size) override {
    size = std::clamp<std::int64_t>(size_ - position_, 0, size);
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(size, lean_pool()));
    ARROW_ASSIGN_OR_RAISE(const std::int64_t count, Read(size, buffer->mutable_data()));
    return arrow::SliceBuffer(buffer, 0, count);
  }

 private:
  ParquetModule::ReadAt read_at_;
  std::int64_t size_;
  std::int64_t position_ = 0;
};

class Output final : public arrow::io::OutputStream, public Failure {
 public:
  explicit Output(ParquetModule::Append append) : append_(std::move(append)) {}

  arrow::Status Write(const void* data, std::int64_t size) override {
    position_ += size;
    return guard(
        [&] { append_({static_cast<const std::byte*>(data), static_cast<std::size_t>(size)}); });
  }
  arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  /// Keeps an abandoned writer's destructor from giving a part of a table a valid footer.
  void abandon() {
    append_ = [](std::span<const std::byte>) {};
  }

 private:
  ParquetModule::Append append_;
  std::int64_t position_ = 0;
};

class Reader final : public ParquetReader {
 public:
  Reader(std::shared_ptr<Input> input, bool use_threads) : input_(std::move(input)) {
    parquet::arrow::FileReaderBuilder builder;
    input_->require(builder.Open(input_));
    const std::shared_ptr<parquet::FileMetaData> metadata = builder.raw_reader()->metadata();
    rows_ = static_cast<std::uint64_t>(metadata->num_rows());
    is_heavy_ = has_heavy_pages(*metadata);
    arrow::MemoryPool* const pool = is_heavy_ ? lean_pool() : fast_pool();
    parquet::ReaderProperties properties(pool);
    properties.enable_buffered_stream();  // Or each column of a row group is read whole.
    properties.set_page_checksum_verification(true);
    input_->require(builder.Open(input_, properties, metadata));
    parquet::ArrowReaderProperties arrow_properties(use_threads && !is_heavy_);
    arrow_properties.set_pre_buffer(false);
    // Nanoseconds, the default, wrap round outside the years 1677 to 2262.
    arrow_properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    arrow_properties.set_batch_size(first_batch_rows);
    file_ = input_->require(builder.memory_pool(pool)->properties(arrow_properties)->Build());
    batches_ = input_->require(file_->GetRecordBatchReader());
  }

  void export_schema(ArrowSchema& schema) override {
    input_->require(arrow::ExportSchema(*batches_->schema(), &schema));
  }
  [[nodiscard]] std::uint64_t rows() const override { return rows_; }
  [[nodiscard]] bool is_heavy() const override { return is_heavy_; }

  bool next(ArrowArray& batch) override {
    const std::shared_ptr<arrow::RecordBatch> read = input_->require(batches_->Next());
    if (!read) return false;
    input_->require(read->Validate());
    file_->set_batch_size(rows_after(*read));
    input_->require(arrow::ExportRecordBatch(*read, &batch));
    return true;
  }

 private:
  /// The footer cannot tell how large rows are, as a dictionary's value may stand in all of them.
  /// Arrow spends microseconds on each column of a batch, so a wide table needs long ones.
  static std::int64_t rows_after(const arrow::RecordBatch& batch) {
    const std::int64_t bytes =
        std::clamp<std::int64_t>(batch.num_columns() * 2048L, 1 << 20, 6 << 20);
    const std::int64_t rows = std::max<std::int64_t>(batch.num_rows(), 1);
    const std::int64_t row_bytes =
        arrow::util::TotalBufferSize(batch) / rows + batch.num_columns() + 1;
    return std::clamp<std::int64_t>(bytes / row_bytes, 1, std::min<std::int64_t>(rows * 8, 4096));
  }

  std::shared_ptr<Input> input_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::uint64_t rows_ = 0;
  bool is_heavy_ = false;
};

class Writer final : public ParquetWriter {
 public:
  Writer(std::shared_ptr<Output> output, ArrowSchema& schema, bool use_threads)
      : output_(std::move(output)), schema_(output_->require(arrow::ImportSchema(&schema))) {
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(lean_pool())
        ->compression(parquet::Compression::SNAPPY)
        ->enable_page_checksum();
    // Each column's dictionary costs memory, and so does each page being filled.
    properties.dictionary_pagesize_limit(64 << 10)->data_pagesize(256 << 10);
    const bool is_wide = schema_->num_fields() > many_columns;
    if (is_wide) lean_pool()->ReleaseUnused();  // What the survey of the columns left behind.
    if (is_wide)
      properties.disable_dictionary()->disable_write_page_index()->data_pagesize(8 << 10);
    file_ = output_->require(
        parquet::arrow::FileWriter::Open(*schema_, lean_pool(), output_, properties.build(),
                                         parquet::ArrowWriterProperties::Builder()
                                             .set_use_threads(use_threads && !is_wide)
                                             ->build()));
  }
  ~Writer() override { output_->abandon(); }

  void write(ArrowArray& batch) override {
    output_->require(
        file_->WriteRecordBatch(*output_->require(arrow::ImportRecordBatch(&batch, schema_))));
  }
  void start_row_group() override {
    output_->require(file_->NewBufferedRowGroup());
    lean_pool()->ReleaseUnused();  // Or each thread that decoded a batch keeps as much.
  }
  void close() override { output_->require(file_->Close()); }

 private:
  std::shared_ptr<Output> output_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileWriter> file_;
};

class Module final : public ParquetModule {
 public:
  std::unique_ptr<ParquetReader> open(ReadAt read_at, std::uint64_t size,
                                      std::size_t threads) override {
    // On few cores the caller's other workers are busy encoding, and Arrow's would only compete.
    return std::make_unique<Reader>(std::make_shared<Input>(std::move(read_at), size), threads > 2);
  }
  std::unique_ptr<ParquetWriter> create(Append append, ArrowSchema& schema,
                                        std::size_t threads) override {
    return std::make_unique<Writer>(std::make_shared<Output>(std::move(append)), schema,
                                    threads > 1);
  }
};

}  // namespace
}  // namespace tfkeep::records

tfkeep::records::ParquetModule* tfkeep_parquet_module() {
  static auto* const module = new tfkeep::records::Module;  // Outlives exit().
  return module;
}
