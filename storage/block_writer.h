#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <future>

#include "base/buffer.h"
#include "storage/writer.h"

namespace tfkeep::storage {

/// Gathers appended bytes into large blocks and writes each while the next one fills.
/// One thread at a time. A write's failure is thrown by a later call, at the latest by flush().
class BlockWriter {
 public:
  /// `file` must outlive this object.
  explicit BlockWriter(Writer& file) : file_(file) {}
  BlockWriter(const BlockWriter&) = delete;
  BlockWriter& operator=(const BlockWriter&) = delete;
  ~BlockWriter();

  /// Is shown the bytes that will be written, which no other thread can change any more.
  using CopyVisitor = std::function<void(Bytes)>;
  void append(Bytes bytes, const CopyVisitor& visit_copy = {});
  /// Returns once all that was appended is in the file.
  void flush();
  /// How many bytes have been appended.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

 private:
  struct Block {
    Buffer memory;
    std::shared_future<void> written;
  };
  void write_behind();

  Writer& file_;
  // One fills and one is written. The third waits its turn, so that the disk never does.
  std::array<Block, 3> blocks_;
  std::size_t filling_ = 0;
  std::size_t filled_ = 0;
  std::uint64_t size_ = 0;
  std::shared_future<void> last_write_;
};

}  // namespace tfkeep::storage
