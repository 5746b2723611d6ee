#include "formats/file_piece.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace tfkeep {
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

  void verify() override {
    const auto& checksum = range_.checksum;
    if (checksum) checksum->check(checksum->join(checksum->before, crc_, range_.size));
  }

 private:
  StoredRange range_;
  std::atomic<std::uint32_t> crc_{0};
};

}  // namespace

std::unique_ptr<PieceReader> piece_in_file(StoredRange range) {
  return std::make_unique<FilePiece>(std::move(range));
}

}  // namespace tfkeep
