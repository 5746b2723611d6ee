#pragma once

#include <cstddef>
#include <memory>

#include "base/bytes.h"

namespace tfkeep::inline base {

/// Uninitialised memory, aligned for any number type. From 2 MiB up it is page-aligned and asks for
/// huge pages, because faulting in 4 KiB pages costs more than filling them.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size);

  [[nodiscard]] std::byte* data() const noexcept { return data_.get(); }
  [[nodiscard]] std::size_t size() const noexcept { return data_ ? data_.get_deleter().size : 0; }
  [[nodiscard]] MutableBytes bytes() const noexcept { return {data(), size()}; }

  /// Makes size() at least `needed`, keeping the first `keep` bytes. Growth is geometric.
  void grow(std::size_t needed, std::size_t keep = 0);

 private:
  struct Release {
    std::size_t size;
    void operator()(std::byte* data) const noexcept;
  };
  std::unique_ptr<std::byte, Release> data_;
};

}  // namespace tfkeep::inline base
