#include "formats/arrays/file_piece.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/text.h"

namespace tfkeep::formats {
namespace {

void swap_byte_order(const Tensor& tensor) {
  const bool complex = dtype_kind(tensor.dtype()) == DTypeKind::Complex;
  const std::size_t width = dtype_size(tensor.dtype()) / (complex ? 2 : 1);
  const MutableBytes bytes = tensor.mutable_bytes();
  for (std::size_t at = 0; at < bytes.size(); at += width)
    std::ranges::reverse(bytes.subspan(at, width));
}

class FilePiece final : public PieceReader {
 public:
  explicit FilePiece(StoredRange range) : range_(std::move(range)) {}

  void read(std::uint64_t first, const Tensor& target) override {
    const MutableBytes bytes = target.mutable_bytes();
    const std::uint64_t start = first * dtype_size(target.dtype());
    range_.file->read_exactly(range_.offset + start, bytes);
    if (const auto& checksum = range_.checksum) {
      // A CRC is linear: the whole is the XOR of the parts, each moved past the bytes after it.
      crc_ ^= checksum->join(checksum->compute(bytes, 0), 0, range_.size - start - bytes.size());
    }
    if (range_.big_endian) swap_byte_order(target);
  }

  ReadAhead will_read(double begin, double end) override {
    const auto byte_at = [&](double part) {
      return static_cast<std::uint64_t>(part * static_cast<double>(range_.size));
    };
    return range_.file->will_read(range_.offset + byte_at(begin), byte_at(end) - byte_at(begin));
  }

  void verify() override {
    const auto& checksum = range_.checksum;
    if (checksum) checksum->check(checksum->join(checksum->before, crc_, range_.size));
  }

 private:
  StoredRange range_;
  std::atomic<std::uint32_t> crc_{0};
};

}  // namespace

TensorInfo::Unreadable foreign_dtype(const Path& file, std::string_view name,
                                     const std::string& dtype) {
  return {dtype, Error(ErrorCode::Unsupported, Location{file},
                       "tensor " + quote(name) + " is of dtype " + quote(dtype) +
                           ", which tfkeep does not have",
                       "leave it out with `tfkeep ckpt convert --exclude`")};
}

void verify_checksum(const StoredRange& range) {
  if (!range.checksum) return;
  const Tensor chunk = Tensor::uninitialized(
      DType::UInt8, {static_cast<std::int64_t>(std::min<std::uint64_t>(range.size, 256 << 10))});
  const std::uint64_t step = chunk.element_count();
  FilePiece bytes(range);
  for (std::uint64_t at = 0; at < range.size; at += step)
    bytes.read(at, chunk.flat_range(0, std::min(step, range.size - at)));
  bytes.verify();
}

std::unique_ptr<PieceReader> piece_in_file(StoredRange range) {
  return std::make_unique<FilePiece>(std::move(range));
}

}  // namespace tfkeep::formats
