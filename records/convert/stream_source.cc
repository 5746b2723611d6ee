// The rows of an Arrow stream, which can be read only once.

#include <fmt/core.h>

#include "base/parallel.h"
#include "base/scratch_file.h"
#include "records/convert/arrow_rows.h"
#include "records/convert/table_source.h"

namespace tfkeep {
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

/// Cuts the stream's batches, which may be whole tables, into chunks that fit a core's cache.
class StreamTable final : public TableReader {
 public:
  StreamTable(ArrowArrayStream& stream, ArrowNotes notes)
      : stream_(stream), workers_(buffered_worker_count()) {
    check(stream_.get_schema(&stream_, &schema_));
    if (std::string_view(schema_.format) != "+s")
      throw Error(ErrorCode::InvalidArgument, "the stream holds one array, not a table of columns");
    notes.add(schema_);
  }

  bool take_chunk(std::size_t worker) override {
    throw_if_interrupted();
    while (!batch_ || taken_ == batch_->length) {
      if (!next_batch()) return false;
    }
    Worker& own = workers_[worker];
    own.batch = batch_;
    own.chunk = *batch_;
    own.chunk.offset += taken_;
    own.chunk.length = std::min(chunk_rows_, batch_->length - taken_);
    own.first_row = rows_ + 1;
    taken_ += own.chunk.length;
    rows_ += static_cast<std::uint64_t>(own.chunk.length);
    return true;
  }

  void build(std::size_t worker, TableBuilder& builder) override {
    Worker& own = workers_[worker];
    if (!own.rows) own.rows.emplace(builder, ArrowRows::Kinds::FromTypes);
    own.rows->build(schema_, own.chunk, own.first_row);
  }

 private:
  struct Worker {
    std::shared_ptr<const ArrowArray> batch;
    ArrowArray chunk{};  ///< A view of some of its rows.
    std::uint64_t first_row = 0;
    std::optional<ArrowRows> rows;
  };

  bool next_batch() {
    if (ended_) return false;
    auto batch = std::make_shared<ArrowOwner<ArrowArray>>();
    check(stream_.get_next(&stream_, batch.get()));
    ended_ = batch->release == nullptr;
    if (ended_) return false;
    constexpr std::int64_t chunk_bytes = 768 << 10;
    const std::int64_t row_bytes =
        weight_of(schema_, *batch) / std::max<std::int64_t>(batch->length, 1) + 1;
    chunk_rows_ = std::clamp<std::int64_t>(chunk_bytes / row_bytes, 16, 8192);
    batch_ = std::move(batch);
    taken_ = 0;
    return true;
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
  std::shared_ptr<const ArrowArray> batch_;
  bool ended_ = false;
  std::int64_t chunk_rows_ = 0;
  std::int64_t taken_ = 0;
  std::uint64_t rows_ = 0;
};

class StreamSource final : public TableSource {
 public:
  StreamSource(ArrowArrayStream& stream, bool is_read_twice, SourceContext given)
      : TableSource(Dataset(std::vector<std::filesystem::path>{}), given),
        table_(stream, {given.filter, notices}),
        is_read_twice_(is_read_twice) {}

  bool read(const Receiver& receiver) override {
    if (!is_read_twice_) return read_stream(receiver);
    if (!records_) {
      ScratchFile scratch;
      read_stream({[](const RecordBlock&, std::size_t, const std::filesystem::path&) {},
                   [&](const RecordBlock& block, std::size_t, const std::filesystem::path&) {
                     scratch.writer->write(block.frames, File::Cache::Use);
                   }});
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
    if (read_once(table_, table_name, receiver)) return true;
    throw Error(ErrorCode::Unsupported, "a column of the table changed its kind part of the way",
                "name its type");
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

}  // namespace tfkeep
