#include "kernels/results.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "base/buffer.h"
#include "kernels/tasks.h"

namespace tfkeep::kernels {
namespace {

/// Keeps the latest large results' memory. A request that nothing fits frees as much as it takes,
/// so keeping never raises the process's peak. No call waits for the lock, which a fork may leave
/// taken.
class Recycler {
 public:
  static constexpr std::size_t least_size = std::size_t{128} << 10;

  /// Never destroyed, because a tensor may outlive it.
  static Recycler& get() {
    static auto* const recycler = new Recycler;
    return *recycler;
  }

  Buffer take(std::size_t size) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      const auto fits = [&](const Buffer& kept) {
        return kept.size() >= size && kept.size() - size <= size / 4;
      };
      if (const auto found = std::find_if(kept_.rbegin(), kept_.rend(), fits);
          found != kept_.rend()) {
        Buffer buffer = std::move(*found);
        kept_.erase(found.base() - 1);
        bytes_ -= buffer.size();
        return buffer;
      }
      shrink_to(bytes_ - std::min(bytes_, size));
    }
    return Buffer(size);
  }

  void give(Buffer buffer) noexcept {
    if (const std::unique_lock lock(mutex_, std::try_to_lock);
        lock && buffer.size() <= most_bytes) {
      shrink_to(most_bytes - buffer.size());
      bytes_ += buffer.size();
      kept_.push_back(std::move(buffer));
    }
  }

 private:
  static constexpr std::size_t most_bytes = std::size_t{256} << 20;

  Recycler() { kept_.reserve(most_bytes / least_size); }

  void shrink_to(std::size_t bytes) noexcept {
    auto oldest = kept_.begin();
    while (bytes_ > bytes) bytes_ -= oldest++->size();
    kept_.erase(kept_.begin(), oldest);
  }

  std::mutex mutex_;
  std::vector<Buffer> kept_;
  std::size_t bytes_ = 0;
};

struct Loan {
  explicit Loan(std::size_t size) : buffer(Recycler::get().take(size)) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { Recycler::get().give(std::move(buffer)); }

  Buffer buffer;
};

}  // namespace

Tensor new_result(DType dtype, Shape shape) {
  const std::size_t size = shape.element_count() * dtype_size(dtype);
  if (size < Recycler::least_size) return Tensor::uninitialized(dtype, std::move(shape));
  const auto loan = std::make_shared<Loan>(size);
  return Tensor::view_of_bytes(dtype, std::move(shape), loan->buffer.bytes().first(size), loan);
}

Tensor zeroed_result(DType dtype, Shape shape) {
  Tensor zeros = new_result(dtype, std::move(shape));
  std::byte* bytes = zeros.mutable_bytes().data();
  run_ranges(zeros.byte_count(), 1, [&](std::size_t begin, std::size_t end) {
    std::fill(bytes + begin, bytes + end, std::byte{0});
  });
  return zeros;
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

}  // namespace tfkeep::kernels
