#pragma once

#include <tfkeep/dtype.h>
#include <tfkeep/shape.h>

#include "formats/compression/input_stream.h"

namespace tfkeep::formats {

/// Whether a file that starts with `head`, once inflated, has the header of MNIST's IDX format.
bool is_idx(Bytes head);

/// Reads an IDX file, plain or gzipped, in order. The format has no checksum of its own.
class IdxReader {
 public:
  explicit IdxReader(std::shared_ptr<File> file);

  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }

  /// Puts the next `size` bytes of elements in `buffer`, little-endian. Throws Truncated, or
  /// Corrupt if more follows the last element.
  void read(std::size_t size, Buffer& buffer);

 private:
  void read_exactly(MutableBytes target);

  InputStream input_;
  DType dtype_ = DType::UInt8;
  Shape shape_;
  std::uint64_t left_ = 0;
};

}  // namespace tfkeep::formats
