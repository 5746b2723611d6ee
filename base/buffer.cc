#include "base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <new>
#include <utility>

namespace tfkeep::inline base {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t page = 4096;
constexpr std::size_t huge_page = std::size_t{2} << 20;

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

std::byte* map_huge_pages(std::size_t size) {
  if (size > std::numeric_limits<std::size_t>::max() / 2) throw std::bad_alloc();
  const std::size_t used = round_up(size, page);
  void* mapping =
      mmap(nullptr, used + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<std::uintptr_t>(mapping);
  const std::size_t lead = round_up(address, huge_page) - address;
  std::byte* data = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(data + used, huge_page - lead);
  madvise(data, used, MADV_HUGEPAGE);
  return data;
}

std::byte* allocate(std::size_t size) {
  if (size >= huge_page) return map_huge_pages(size);
  if (size < page) return static_cast<std::byte*>(::operator new(size));
  // Aligned by hand: glibc cannot reuse a freed aligned block for the next one, so the heap would
  // grow with each file. The byte before the data says how far back the block starts.
  auto* const block = static_cast<std::byte*>(::operator new(size + cache_line));
  const std::size_t lead = cache_line - reinterpret_cast<std::uintptr_t>(block) % cache_line;
  block[lead - 1] = static_cast<std::byte>(lead);
  return block + lead;
}

}  // namespace

Buffer::Buffer(std::size_t size) : data_(allocate(size), Release{size}) {}

void Buffer::grow(std::size_t needed, std::size_t keep) {
  if (needed <= size()) return;
  Buffer larger(std::max(needed, size() + size() / 2));
  std::copy_n(data(), keep, larger.data());
  *this = std::move(larger);
}

void Buffer::Release::operator()(std::byte* data) const noexcept {
  if (size >= huge_page) {
    munmap(data, size);
  } else {
    ::operator delete(size < page ? data : data - std::to_integer<std::size_t>(data[-1]));
  }
}

}  // namespace tfkeep::inline base
