#include "storage/block_writer.h"

#include <tfkeep/runtime.h>

#include <algorithm>
#include <utility>

#include "base/threads/signals.h"

namespace tfkeep::storage {
namespace {

// Direct writes of 1 MiB ran at two thirds of the speed; larger ones gained nothing.
constexpr std::size_t block_size = std::size_t{4} << 20;
// Small files should not pay for clearing huge pages.
constexpr std::size_t first_buffer_size = std::size_t{128} << 10;

/// A shared future throws each time that it is asked, so nothing is ever written after a hole.
void wait_for(const std::shared_future<void>& write) {
  if (write.valid()) write.get();
  throw_if_interrupted();
}

}  // namespace

BlockWriter::~BlockWriter() {
  if (last_write_.valid()) last_write_.wait();
}

void BlockWriter::append(Bytes bytes, const CopyVisitor& visit_copy) {
  while (!bytes.empty()) {
    Block& block = blocks_[filling_];
    if (filled_ == 0) wait_for(block.written);
    const std::size_t count = std::min(bytes.size(), block_size - filled_);
    block.memory.grow(size_ + count <= first_buffer_size ? first_buffer_size : block_size, filled_);
    std::memcpy(block.memory.data() + filled_, bytes.data(), count);
    if (visit_copy) visit_copy(block.memory.bytes().subspan(filled_, count));
    bytes = bytes.subspan(count);
    filled_ += count;
    size_ += count;
    if (filled_ == block_size) write_behind();
  }
}

void BlockWriter::flush() {
  wait_for(last_write_);
  const Bytes rest = blocks_[filling_].memory.bytes().first(std::exchange(filled_, 0));
  last_write_ = std::async(std::launch::deferred, [this, rest] { file_.write(rest); });
  wait_for(last_write_);
}

void BlockWriter::write_behind() {
  Block& block = blocks_[filling_];
  block.written = last_write_ = start_thread([this, &block, before = last_write_]() mutable {
    wait_for(std::exchange(before, {}));
    file_.write_uncached(block.memory.bytes());
  });
  filling_ = (filling_ + 1) % blocks_.size();
  filled_ = 0;
}

}  // namespace tfkeep::storage
