#include "kernels/results.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <memory>

#include "kernels/tasks.h"

namespace tfkeep {

Tensor new_result(DType dtype, Shape shape) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t page = 4096;
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  constexpr std::size_t most_recycled = (std::size_t{32} << 20) - 2 * page;  // By glibc.
  const std::size_t size = shape.element_count() * dtype_size(dtype);
  if (size == 0 || size > most_recycled) return Tensor::uninitialized(dtype, std::move(shape));
  std::shared_ptr<void> memory(::operator new(size + alignment),
                               [](void* block) { ::operator delete(block); });
  auto* start = static_cast<std::byte*>(memory.get());
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  if (size >= 2 * huge_page) madvise(start + -address % page, size - page, MADV_HUGEPAGE);
  return Tensor::view_on(Device::cpu(), dtype, std::move(shape), start + -address % alignment,
                         std::move(memory));
}

Tensor copy_as_result(const Tensor& tensor) {
  if (tensor.holds_strings()) return tensor.clone();
  const std::byte* from = tensor.bytes().data();
  Tensor copy = new_result(tensor.dtype(), tensor.shape());
  std::byte* to = copy.mutable_bytes().data();
  run_ranges(tensor.byte_count(), 2, [&](std::size_t begin, std::size_t end) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
  return copy;
}

}  // namespace tfkeep
