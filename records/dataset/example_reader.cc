#include <atomic>
#include <deque>
#include <exception>
#include <mutex>

#include "base/threads/gate.h"
#include "base/threads/parallel.h"
#include "records/dataset/frame_buffer.h"
#include "records/example/spec_parser.h"

namespace tfkeep {
using namespace records;

namespace {

// Read ahead for each worker: enough that starting the threads costs little.
constexpr std::size_t bytes_ahead = std::size_t{3} << 20;

}  // namespace

class ExampleReader::State {
 public:
  State(Dataset dataset, const BatchOptions& options)
      : dataset_(std::move(dataset)), batch_size_(options.batch_size) {
    if (batch_size_ == 0) throw Error(ErrorCode::InvalidArgument, "the batch size is 0");
    for (std::size_t worker = 0; worker < buffered_worker_count(); ++worker) {
      slots_.push_back({SpecParser(options.spec)});
    }
  }

  std::optional<Batch> next() {
    const std::lock_guard lock(gate_);
    if (ready_.empty() && !failure_) read_ahead();
    if (ready_.empty() && failure_) std::rethrow_exception(failure_);
    if (ready_.empty()) return std::nullopt;
    Batch batch = std::move(ready_.front());
    ready_.pop_front();
    return batch;
  }

 private:
  /// Where some of a batch's records came from.
  struct Origin {
    std::size_t file;
    RecordBlock block;
  };
  struct Slot {
    SpecParser parser;
    FrameBuffer records;
    std::vector<Origin> origins;
    std::vector<Bytes> payloads;
    Batch batch;
  };

  void read_ahead() {
    std::atomic<std::size_t> bytes = 0;
    try {
      run_pipeline(
          slots_.size(),
          [&](std::size_t worker) {
            if (bytes >= bytes_ahead * slots_.size() || !gather(slots_[worker])) return false;
            // A batch of tiny records costs more than its bytes.
            bytes += slots_[worker].records.frames.size() * 2 + 4096;
            return true;
          },
          [&](std::size_t worker) {
            Slot& slot = slots_[worker];
            parse(slot);
            // So does one of many features that few records have.
            const std::size_t offsets = slot.batch.rows * slot.batch.columns.size() * 8;
            bytes += offsets - std::min(offsets, slot.records.frames.size());
          },
          [&](std::size_t worker) { ready_.push_back(std::move(slots_[worker].batch)); });
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  bool gather(Slot& slot) {
    slot.records.clear();
    slot.origins.clear();
    while (slot.records.count < batch_size_) {
      if (unread_.count != 0) {
        slot.origins.push_back(
            {opened_ - 1, take_front(unread_, batch_size_ - slot.records.count)});
        slot.records.add(slot.origins.back().block);
      } else if (const auto block = reader_ ? reader_->next_block() : std::nullopt) {
        unread_ = *block;
      } else {
        if (reader_) dataset_.require_record_count(opened_ - 1, reader_->count());
        if (opened_ == dataset_.files().size()) break;
        reader_ = dataset_.open(opened_++);
      }
    }
    return slot.records.count != 0;
  }

  void parse(Slot& slot) const {
    slot.payloads.clear();
    for (const Bytes payload : slot.records.block()) slot.payloads.push_back(payload);
    try {
      slot.batch = slot.parser.parse(slot.payloads);
    } catch (const Error& error) {
      std::size_t row = slot.parser.failed_row();
      RecordBlock rest = slot.records.block();
      for (Origin origin : slot.origins) {
        origin.block.frames = take_front(rest, origin.block.count).frames;
        if (row < origin.block.count) {
          throw blame_record(error, origin.block, row, dataset_.files()[origin.file]);
        }
        row -= origin.block.count;
      }
      throw;
    }
  }

  Gate gate_{"the example reader"};
  Dataset dataset_;
  std::size_t batch_size_;
  std::vector<Slot> slots_;
  std::size_t opened_ = 0;
  std::optional<RecordReader> reader_;
  RecordBlock unread_;
  std::deque<Batch> ready_;
  std::exception_ptr failure_;
};

ExampleReader::ExampleReader(Dataset dataset, const BatchOptions& options)
    : state_(std::make_unique<State>(std::move(dataset), options)) {}
ExampleReader::ExampleReader(ExampleReader&&) noexcept = default;
ExampleReader& ExampleReader::operator=(ExampleReader&&) noexcept = default;
ExampleReader::~ExampleReader() = default;

std::optional<Batch> ExampleReader::next() { return state_->next(); }

}  // namespace tfkeep
