#include "base/block_writer.h"

#include <tfkeep/runtime.h>

#include <algorithm>
#include <utility>

namespace tfkeep {
namespace {

// Direct writes of 1 MiB ran at two thirds of the speed; larger ones gained nothing.
constexpr std::size_t block_size = std::size_t{4} << 20;
// Small files should not pay for clearing huge pages.
constexpr std::size_t first_buffer_size = std::size_t{128} << 10;

}  // namespace

void BlockWriter::append(Bytes bytes) {
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), block_size - filled_);
    filling_.grow(size_ + count <= first_buffer_size ? first_buffer_size : block_size, filled_);
    std::memcpy(filling_.data() + filled_, bytes.data(), count);
    bytes = bytes.subspan(count);
    filled_ += count;
    size_ += count;
    if (filled_ == block_size) write_behind();
  }
}

void BlockWriter::flush() {
  wait();
  const Bytes rest = filling_.bytes().first(std::exchange(filled_, 0));
  write_ = std::async(std::launch::deferred, [this, rest] { file_.write(rest, File::Cache::Use); });
  wait();
}

void BlockWriter::write_behind() {
  wait();
  std::swap(filling_, writing_);
  filled_ = 0;
  write_ = std::async(std::launch::async, [this] { file_.write(writing_.bytes(), cache_); });
}

void BlockWriter::wait() {
  // A shared future throws each time, so nothing is ever written after a hole.
  if (write_.valid()) write_.get();
  throw_if_interrupted();
}

}  // namespace tfkeep
