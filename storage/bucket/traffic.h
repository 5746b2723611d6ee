#pragma once

// What the process's transfers have to do with the rest of it: they share its memory, and their
// progress lags behind that of the work.

#include <cstdint>
#include <functional>

namespace tfkeep::storage {

/// While it lives, transfers leave this much of their memory to other work, and so are slower.
class MemoryForWork {
 public:
  explicit MemoryForWork(std::uint64_t bytes);
  MemoryForWork(const MemoryForWork&) = delete;
  MemoryForWork& operator=(const MemoryForWork&) = delete;
  ~MemoryForWork();

 private:
  std::uint64_t bytes_;
};

/// What is left of a transfer's `usual` memory.
std::uint64_t memory_for_transfers(std::uint64_t usual);

/// While it lives, `news` is called as bytes go out, on the threads that send them. One at a time.
class UploadWatch {
 public:
  explicit UploadWatch(std::function<void()> news);
  UploadWatch(const UploadWatch&) = delete;
  UploadWatch& operator=(const UploadWatch&) = delete;
  ~UploadWatch();
};

/// Of what has been written to buckets since the UploadWatch began, the share that has been sent.
double share_uploaded();
void count_written(std::int64_t bytes);
/// Negative for what must be sent again.
void count_sent(std::int64_t bytes);

}  // namespace tfkeep::storage
