// The rows of an Arrow stream, which can be read only once.

#include <fmt/core.h>

#include <deque>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "records/convert/sources/pandas_index.h"
#include "records/convert/sources/table_source.h"
#include "records/convert/types/arrow_rows.h"
#include "storage/scratch_file.h"

namespace tfkeep::records {
namespace {

constexpr const char* table_name = "the table";

/// About how many bytes the values of an array take.
std::int64_t weight_of(const ArrowSchema& schema, const ArrowArray& array) {
  const std::string_view format = schema.format;
  std::int64_t weight = array.length * 16;
  if (array.length != 0 && (format == "u" || format == "z"))
    weight += static_cast<const std::int32_t*>(array.buffers[1])[array.offset + array.length];
  if (array.length != 0 && (format == "U" || format == "Z"))
    weight += static_cast<const std::int64_t*>(array.buffers[1])[array.offset + array.length];
  if (format == "vu" || format == "vz") {
    const auto* const sizes = static_cast<const std::int64_t*>(array.buffers[array.n_buffers - 1]);
    for (std::int64_t buffer = 0; buffer < array.n_buffers - 3; ++buffer) weight += sizes[buffer];
  }
  for (std::int64_t child = 0; child < array.n_children; ++child)
    weight += weight_of(*schema.children[child], *array.children[child]);
  return weight;
}

bool has_doubles(const ArrowSchema& schema) {
  if (schema.dictionary != nullptr) return has_doubles(*schema.dictionary);
  return std::string_view(schema.format) == "g" ||
         std::any_of(schema.children, schema.children + schema.n_children,
                     [](const ArrowSchema* child) { return has_doubles(*child); });
}

/// Cuts the stream's batches, which may be whole tables, into chunks that fit a core's cache.
///
/// Only refill() reads the stream, whose source may be tied to the caller's thread, as sqlite3 is.
/// A late double can change its column's kind, so a short stream's batches are kept for rewind().
class StreamTable final : public TableReader {
 public:
  StreamTable(ArrowArrayStream& stream, ArrowNotes notes)
      : stream_(stream), workers_(buffered_worker_count()) {
    check(stream_.get_schema(&stream_, &schema_));
    if (std::string_view(schema_.format) != "+s")
      throw Error(ErrorCode::InvalidArgument, "the stream holds one array, not a table of columns");
    notes.add(schema_);
    can_rewind_ = has_doubles(schema_);
    find_index();
  }

  bool take_chunk(std::size_t worker) override {
    throw_if_interrupted();
    for (; next_ < batches_.size() && taken_ == batches_[next_].rows->length; taken_ = 0) ++next_;
    if (next_ == batches_.size()) return false;
    const Batch& batch = batches_[next_];
    Worker& own = workers_[worker];
    own.chunk = *batch.rows;
    own.chunk.offset += taken_;
    own.chunk.length = std::min(batch.chunk_rows, batch.rows->length - taken_);
    own.first_row = rows_ + 1;
    taken_ += own.chunk.length;
    rows_ += static_cast<std::uint64_t>(own.chunk.length);
    return true;
  }

  bool refill() override {
    constexpr std::int64_t round_bytes = 8 << 20;
    if (!can_rewind_) drop_taken_batches();
    const std::int64_t enough = bytes_read_ + round_bytes;
    while (!ended_ && bytes_read_ < enough) read_batch();
    return next_ < batches_.size();
  }

  /// At the end: the index that was made a column, if it has turned out to be left over.
  [[nodiscard]] const RangeColumn* stale_index() const {
    return index_ && index_->rows != rows_read_ ? &*index_ : nullptr;
  }

  /// Starts again at the first row, if all the rows are still there.
  bool rewind() {
    if (!can_rewind_) return false;
    next_ = rows_ = 0;
    for (Worker& worker : workers_) worker.rows.reset();
    return true;
  }

  void build(std::size_t worker, TableBuilder& builder) override {
    Worker& own = workers_[worker];
    if (!own.rows) own.rows.emplace(builder, ArrowRows::Kinds::FromTypes);
    own.rows->build(schema_, own.chunk, own.first_row, index_);
  }

 private:
  static constexpr std::int64_t most_kept_bytes = 32 << 20;

  struct Batch {
    std::unique_ptr<ArrowOwner<ArrowArray>> rows;
    std::int64_t chunk_rows;
  };
  struct Worker {
    ArrowArray chunk{};  ///< A view of some rows of a batch.
    std::uint64_t first_row = 0;
    std::optional<ArrowRows> rows;
  };

  /// An index counts only if it is as long as the table, which a long stream is assumed to be.
  void find_index() {
    index_ = named_range_index(schema_);
    while (index_ && !ended_ && (bytes_read_ <= most_kept_bytes || batches_.size() < 2))
      read_batch();
    if (index_ && ended_ && rows_read_ != index_->rows) index_.reset();
  }

  void drop_taken_batches() {
    for (; next_ > 0; --next_) batches_.pop_front();
  }

  void read_batch() {
    constexpr std::int64_t chunk_bytes = 768 << 10;
    constexpr std::int64_t batch_overhead = 4 << 10;
    throw_if_interrupted();
    auto rows = std::make_unique<ArrowOwner<ArrowArray>>();
    check(stream_.get_next(&stream_, rows.get()));
    ended_ = rows->release == nullptr;
    if (ended_) return;
    can_rewind_ &= bytes_read_ <= most_kept_bytes;
    const std::int64_t bytes = weight_of(schema_, *rows);
    bytes_read_ += bytes + batch_overhead;
    rows_read_ += static_cast<std::uint64_t>(rows->length);
    const std::int64_t row_bytes = bytes / std::max<std::int64_t>(rows->length, 1) + 1;
    batches_.push_back(
        {std::move(rows), std::clamp<std::int64_t>(chunk_bytes / row_bytes, 16, 8192)});
  }

  void check(int status) const {
    if (status == 0) return;
    const char* const reason = stream_.get_last_error(&stream_);
    throw Error(ErrorCode::Io, fmt::format("the table's source failed: {}",
                                           reason != nullptr ? reason : "it gives no reason"));
  }

  ArrowArrayStream& stream_;
  ArrowOwner<ArrowSchema> schema_;
  std::vector<Worker> workers_;
  std::deque<Batch> batches_;
  std::size_t next_ = 0;    ///< The batch that the next chunk comes from,
  std::int64_t taken_ = 0;  ///< and how many of its rows are in earlier chunks.
  std::int64_t bytes_read_ = 0;
  std::uint64_t rows_read_ = 0;
  std::optional<RangeColumn> index_;
  bool ended_ = false;
  bool can_rewind_ = false;
  std::uint64_t rows_ = 0;
};

class StreamSource final : public TableSource {
 public:
  StreamSource(ArrowArrayStream& stream, bool is_read_twice, SourceContext given)
      : TableSource(Dataset(std::vector<Path>{}), given),
        table_(stream, {given.filter, notes}),
        is_read_twice_(is_read_twice) {}

  bool read(const Receiver& receiver) override {
    if (!is_read_twice_) return read_stream(receiver);
    if (!records_) {
      storage::ScratchFile scratch;
      const bool types_hold = read_stream({[](const RecordBlock&, std::size_t, const Path&) {},
                                           [&](const RecordBlock& block, std::size_t, const Path&) {
                                             scratch.writer->write(block.frames);
                                           }});
      if (!types_hold) return false;
      records_ = std::move(scratch.reader);
    }
    RecordReader(records_).read_blocks(
        [&](const RecordBlock& block, std::size_t worker) {
          receiver.transform(block, worker, table_name);
        },
        [&](const RecordBlock& block, std::size_t worker) {
          receiver.consume(block, worker, table_name);
        });
    return true;
  }

 private:
  bool read_stream(const Receiver& receiver) {
    const bool types_hold = read_unnamed(table_, table_name, receiver);
    if (const RangeColumn* index = table_.stale_index();
        index && context.filter.keeps(index->name)) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("pandas' index {} turns out to be of another length than the table, "
                              "and the stream cannot be read again",
                              quote(index->name)),
                  "drop that column");
    }
    if (types_hold) return true;
    if (table_.rewind()) return false;
    throw Error(ErrorCode::Unsupported,
                "a late row changes a column of whole doubles between float and int64, and the "
                "stream cannot be read again",
                "name the type of each such column");
  }
  std::unique_ptr<TableReader> open(std::size_t& /*next*/) override { return nullptr; }

  StreamTable table_;
  bool is_read_twice_;
  std::shared_ptr<File> records_;
};

}  // namespace

std::unique_ptr<Source> stream_source(ArrowArrayStream& stream, bool is_read_twice,
                                      SourceContext context) {
  return std::make_unique<StreamSource>(stream, is_read_twice, context);
}

}  // namespace tfkeep::records
