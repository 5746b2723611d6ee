#pragma once

#include <arrow/memory_pool.h>
#include <sys/mman.h>

#include <algorithm>

namespace tfkeep::records {

/// Allocators keep what they free, and a page of long rows can have 100 MB. This maps such blocks
/// itself, and leaves the rest to another pool.
class ReturningPool final : public arrow::ProxyMemoryPool {
 public:
  using ProxyMemoryPool::ProxyMemoryPool;

  arrow::Status Allocate(std::int64_t size, std::int64_t alignment, std::uint8_t** out) override {
    if (size < large) return ProxyMemoryPool::Allocate(size, alignment, out);
    void* const data = mmap(nullptr, static_cast<std::size_t>(size), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return arrow::Status::OutOfMemory("no memory for ", size, " bytes");
    madvise(data, static_cast<std::size_t>(size), MADV_HUGEPAGE);
    *out = static_cast<std::uint8_t*>(data);
    return arrow::Status::OK();
  }

  arrow::Status Reallocate(std::int64_t old_size, std::int64_t size, std::int64_t alignment,
                           std::uint8_t** data) override {
    if (old_size < large && size < large)
      return ProxyMemoryPool::Reallocate(old_size, size, alignment, data);
    if (old_size >= large && size >= large) {
      void* const moved = mremap(*data, static_cast<std::size_t>(old_size),
                                 static_cast<std::size_t>(size), MREMAP_MAYMOVE);
      if (moved == MAP_FAILED) return arrow::Status::OutOfMemory("no memory for ", size, " bytes");
      *data = static_cast<std::uint8_t*>(moved);
      return arrow::Status::OK();
    }
    std::uint8_t* const old = *data;
    ARROW_RETURN_NOT_OK(Allocate(size, alignment, data));
    std::copy_n(old, std::min(old_size, size), *data);
    Free(old, old_size, alignment);
    return arrow::Status::OK();
  }

  void Free(std::uint8_t* data, std::int64_t size, std::int64_t alignment) override {
    if (size < large) return ProxyMemoryPool::Free(data, size, alignment);
    munmap(data, static_cast<std::size_t>(size));
  }

 private:
  static constexpr std::int64_t large = 8 << 20;
};

}  // namespace tfkeep::records
