#pragma once

#include <cstdint>
#include <future>

#include "base/buffer.h"
#include "base/file.h"

namespace tfkeep {

/// Gathers appended bytes into large blocks and writes each while the next one fills.
/// One thread at a time. A write's failure is thrown by a later call, at the latest by flush().
class BlockWriter {
 public:
  /// `file` must outlive this object.
  BlockWriter(File& file, File::Cache cache) : file_(file), cache_(cache) {}
  BlockWriter(const BlockWriter&) = delete;
  BlockWriter& operator=(const BlockWriter&) = delete;

  void append(Bytes bytes);
  /// Returns once all that was appended is in the file.
  void flush();
  /// How many bytes have been appended.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

 private:
  void write_behind();
  void wait();

  File& file_;
  File::Cache cache_;
  Buffer filling_;
  Buffer writing_;
  std::size_t filled_ = 0;
  std::uint64_t size_ = 0;
  // Declared last: its destructor waits for the write that uses the members above.
  std::shared_future<void> write_;
};

}  // namespace tfkeep
