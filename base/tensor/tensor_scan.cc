#include "base/tensor/tensor_scan.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "base/buffer.h"
#include "base/tensor/tensor_stream.h"
#include "base/threads/parallel.h"

namespace tfkeep::inline base {
namespace {

constexpr std::size_t batch_bytes = std::size_t{1} << 20;
// Threads that fault in the same huge page each clear one, so they load far apart.
constexpr std::size_t load_batch_bytes = std::size_t{8} << 20;
// What even an empty chunk counts for, which bounds the chunks in a batch.
constexpr std::size_t least_chunk_bytes = 4096;

struct Item {
  std::vector<SourceTensor> inputs;
  std::vector<std::unique_ptr<TensorStream>> streams;
  std::optional<Tensor> target;
  std::uint64_t element_count = 0;
  std::uint64_t element_bytes = 0;  // Over all inputs.
  std::optional<Error> failure_to_open;
  bool failed = false;
};

struct Task {
  std::shared_ptr<Item> item;
  ScanChunk chunk;
  std::size_t count = 0;
  std::optional<Error> error;
};

struct Batch {
  std::vector<Task> tasks;
  Buffer memory;
};

std::uint64_t bytes_in(const std::vector<SourceTensor>& inputs) {
  std::uint64_t bytes = 0;
  for (const SourceTensor& input : inputs) bytes += input.tensor->bytes;
  return bytes;
}

class Scanner {
 public:
  explicit Scanner(const TensorScan& scan) : scan_(scan) {
    for (std::size_t item = 0; scan.progress && item < scan.item_count; ++item) {
      total_bytes_ += bytes_in(scan.inputs(item));
    }
    // A program that reads tensors one by one is served better by the file's own guesses.
    if (scan.item_count == 1 && bytes_in(scan.inputs(0)) < load_batch_bytes) hinted_index_ = 1;
  }

  bool plan(Batch& batch) {
    throw_if_interrupted();
    hint_ahead();
    // Threads that read far apart would leave no room for what is fetched ahead.
    const std::size_t room = scan_.target && !is_remote_ ? load_batch_bytes : batch_bytes;
    for (std::uint64_t bytes = 0; bytes < room && index_ < scan_.item_count;) {
      Task& task = batch.tasks.emplace_back();
      if (!item_) {
        item_ = next_item();
        task.error = item_->failure_to_open;
      }
      const std::uint64_t left = task.error ? 0 : item_->element_count - position_;
      const std::uint64_t width = std::max<std::uint64_t>(item_->element_bytes, 1);
      task.count = std::min(left, std::max<std::uint64_t>(scan_chunk_bytes / width, 1));
      task.chunk = {.item = index_, .first = position_, .last = task.count == left};
      task.item = item_;
      bytes += std::max(task.count * width, least_chunk_bytes);
      position_ += task.count;
      if (task.chunk.last) {
        item_.reset();
        position_ = 0;
        ++index_;
      }
    }
    return !batch.tasks.empty();
  }

  void read(Batch& batch) const {
    // Each input of a chunk starts on a cache line, and a batch ends within a chunk of its room.
    if (!scan_.target) batch.memory.grow(batch_bytes + 2 * scan_chunk_bytes);
    MutableBytes free = batch.memory.bytes();
    for (Task& task : batch.tasks) {
      if (!task.error) attempt(task.error, [&] { read_chunk(task, free); });
      if (scan_.merge && !scan_.work) continue;  // Then `merge` gets the values themselves.
      task.chunk.values.clear();
      free = batch.memory.bytes();  // Memory that is reused at once stays in the cache.
    }
  }

  void merge(Batch& batch) {
    for (Task& task : batch.tasks) {
      done_bytes_ += task.count * task.item->element_bytes;
      if (task.item->failed) continue;
      if (task.error) {
        if (!scan_.failed) throw Error(*task.error);
        task.item->failed = true;
        scan_.failed(task.chunk.item, *task.error);
      } else if (scan_.merge) {
        scan_.merge(task.chunk);
      }
    }
    batch.tasks.clear();
    if (scan_.progress) scan_.progress(std::min(done_bytes_, total_bytes_), total_bytes_);
  }

 private:
  /// Errors wait for their turn, so that the first in order is the one reported.
  template <class Action>
  static void attempt(std::optional<Error>& fault, Action action) {
    try {
      action();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Interrupted) throw;
      fault = error;
    }
  }

  [[nodiscard]] std::shared_ptr<Item> open_item(std::size_t index) const {
    auto item = std::make_shared<Item>();
    attempt(item->failure_to_open, [&] {
      item->inputs = scan_.inputs(index);
      item->element_count = item->inputs.front().tensor->shape.element_count();
      for (const auto [source, tensor] : item->inputs) {
        item->streams.push_back(std::make_unique<TensorStream>(*source, *tensor));
        item->element_bytes += bytes_per_element(*tensor);
      }
    });
    return item;
  }

  std::shared_ptr<Item> next_item() {
    std::shared_ptr<Item> item = opened_early_.empty() ? open_item(index_) : opened_early_.front();
    if (!opened_early_.empty()) opened_early_.pop_front();
    if (scan_.target && !item->failure_to_open)
      attempt(item->failure_to_open, [&] { item->target = scan_.target(index_); });
    return item;
  }

  /// Tells a bucket what comes next, for as long as it has room. Tensors need not lie in the order
  /// of their names, so it could not guess.
  void hint_ahead() {
    constexpr std::size_t items_to_try = 4;
    constexpr std::size_t most_items_ahead = 4096;
    constexpr double hint_bytes = 4 << 20;
    if (hinted_index_ < index_) std::tie(hinted_index_, hinted_part_) = std::pair(index_, 0.0);
    while (hinted_index_ < (is_remote_ ? std::min(scan_.item_count, index_ + most_items_ahead)
                                       : std::min(scan_.item_count, items_to_try))) {
      const std::size_t first_unopened = index_ + (item_ ? 1 : 0) + opened_early_.size();
      if (hinted_index_ == first_unopened) opened_early_.push_back(open_item(hinted_index_));
      const Item& item = opened_early_.empty() ? *item_ : *opened_early_.back();
      const auto bytes = static_cast<double>(item.element_count * item.element_bytes);
      if (hinted_index_ == index_ && position_ != 0)
        hinted_part_ = std::max(
            hinted_part_, static_cast<double>(position_) / static_cast<double>(item.element_count));
      const double end = std::min(1.0, hinted_part_ + hint_bytes / std::max(bytes, 1.0));
      ReadAhead answer = ReadAhead::Needless;
      std::optional<Error> found_again_by_the_read;
      if (!item.failure_to_open)
        attempt(found_again_by_the_read,
                [&] { answer = will_read_all(item.streams, hinted_part_, end); });
      is_remote_ = is_remote_ || answer != ReadAhead::Needless;
      if (answer == ReadAhead::NoRoom) return;
      hinted_part_ = answer == ReadAhead::Needless || end == 1 ? 0 : end;
      if (hinted_part_ == 0) ++hinted_index_;
    }
  }

  void read_chunk(Task& task, MutableBytes& free) const {
    const Item& item = *task.item;
    for (std::size_t input = 0; input < item.inputs.size(); ++input) {
      const DType dtype = item.inputs[input].tensor->dtype;
      task.chunk.values.push_back(item.target
                                      ? item.target->flat_range(task.chunk.first, task.count)
                                      : vector_in(free, dtype, task.count));
      item.streams[input]->read(task.chunk.first, task.chunk.values.back());
    }
    if (scan_.work) scan_.work(task.chunk);
  }

  static Tensor vector_in(MutableBytes& free, DType dtype, std::size_t count) {
    Shape shape{static_cast<std::int64_t>(count)};
    const std::size_t size = count * dtype_size(dtype);
    const std::size_t padded = (size + 63) / 64 * 64;
    if (size == 0 || padded > free.size()) return Tensor::uninitialized(dtype, std::move(shape));
    return Tensor::view_of_bytes(dtype, std::move(shape),
                                 std::exchange(free, free.subspan(padded)).first(size));
  }

  const TensorScan& scan_;
  std::shared_ptr<Item> item_;
  std::size_t index_ = 0;
  std::uint64_t position_ = 0;
  std::deque<std::shared_ptr<Item>> opened_early_;  // Those after item_.
  std::size_t hinted_index_ = 0;
  double hinted_part_ = 0;
  bool is_remote_ = false;
  std::uint64_t done_bytes_ = 0;
  std::uint64_t total_bytes_ = 0;
};

}  // namespace

std::uint64_t bytes_per_element(const TensorInfo& tensor) {
  if (const std::size_t size = dtype_size(tensor.dtype)) return size;
  const std::uint64_t count = std::max<std::uint64_t>(tensor.shape.element_count(), 1);
  return sizeof(std::string) + tensor.bytes / count;
}

TensorScan TensorScan::of(const TensorSource& source,
                          const std::vector<const TensorInfo*>& tensors) {
  return {.item_count = tensors.size(), .inputs = [&source, &tensors](std::size_t item) {
            return std::vector<SourceTensor>{{&source, tensors[item]}};
          }};
}

TensorScan TensorScan::of_all(const TensorSource& source) {
  return {.item_count = source.tensors().size(), .inputs = [&source](std::size_t item) {
            return std::vector<SourceTensor>{{&source, &source.tensors()[item]}};
          }};
}

void TensorScan::run() const {
  Scanner scanner(*this);
  if (item_count == 1 && bytes_in(inputs(0)) <= scan_chunk_bytes) {
    // Waking a thread costs more than reading one small tensor.
    for (Batch batch; scanner.plan(batch); scanner.merge(batch)) scanner.read(batch);
    return;
  }
  pipeline<Batch>([&](Batch& batch) { return scanner.plan(batch); },
                  [&](Batch& batch) { scanner.read(batch); },
                  [&](Batch& batch) { scanner.merge(batch); });
}

}  // namespace tfkeep::inline base
