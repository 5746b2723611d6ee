#include "formats/arrays/file_piece.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/buffer.h"
#include "base/text.h"
#include "base/threads/parallel.h"

namespace tfkeep::formats {
namespace {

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
    if (range_.verify_whole) range_.verify_whole();
    const auto& checksum = range_.checksum;
    if (checksum) checksum->check(checksum->join(checksum->before, crc_, range_.size));
  }

 private:
  StoredRange range_;
  std::atomic<std::uint32_t> crc_{0};
};

constexpr std::uint64_t range_step = 256 << 10;

Bytes read_step(FilePiece& piece, const StoredRange& range, std::uint64_t at, Buffer& memory) {
  throw_if_interrupted();
  const std::uint64_t count = std::min(range_step, range.size - at);
  memory.grow(count);
  const MutableBytes bytes = memory.bytes().first(count);
  piece.read(at, Tensor::view_of_bytes(DType::UInt8, {static_cast<std::int64_t>(count)}, bytes));
  return bytes;
}

}  // namespace

void swap_byte_order(const Tensor& tensor) {
  const bool complex = dtype_kind(tensor.dtype()) == DTypeKind::Complex;
  const std::size_t width = dtype_size(tensor.dtype()) / (complex ? 2 : 1);
  const MutableBytes bytes = tensor.mutable_bytes();
  for (std::size_t at = 0; at < bytes.size(); at += width)
    std::ranges::reverse(bytes.subspan(at, width));
}

void CheckedOnce::run(const std::function<void()>& work) {
  const std::lock_guard lock(mutex_);
  if (failure_) throw Error(*failure_);
  try {
    if (!is_done_) work();
    is_done_ = true;
  } catch (const Error& error) {
    // Only these say something of the file, and would come again.
    if (error.code() == ErrorCode::Corrupt || error.code() == ErrorCode::Truncated)
      failure_ = error;
    throw;
  }
}

StoredRange sharing_checksum(const StoredRange& range) {
  StoredRange shared{range.file, range.offset, range.size, range.big_endian};
  shared.verify_whole = [range, once = std::make_shared<CheckedOnce>()] {
    once->run([&] { verify_checksum(range); });
  };
  return shared;
}

TensorInfo::Unreadable foreign_dtype(const Path& file, std::string_view name,
                                     const std::string& dtype) {
  return {dtype, Error(ErrorCode::Unsupported, Location{file},
                       "tensor " + quote(name) + " is of dtype " + quote(dtype) +
                           ", which tfkeep does not have",
                       "leave it out with `tfkeep ckpt convert --exclude`")};
}

void copy_range(const StoredRange& range, const std::function<void(Bytes)>& take) {
  FilePiece bytes(range);
  Buffer chunk;
  for (std::uint64_t at = 0; at < range.size; at += range_step)
    take(read_step(bytes, range, at, chunk));
  bytes.verify();
}

void verify_checksum(const StoredRange& range) {
  FilePiece bytes(range);
  std::vector<Buffer> chunks(buffered_worker_count());
  const std::uint64_t size = range.checksum ? range.size : 0;
  parallel_for((size + range_step - 1) / range_step, chunks.size(),
               [&](std::size_t index, std::size_t worker) {
                 read_step(bytes, range, index * range_step, chunks[worker]);
               });
  bytes.verify();
}

std::unique_ptr<PieceReader> piece_in_file(StoredRange range) {
  return std::make_unique<FilePiece>(std::move(range));
}

}  // namespace tfkeep::formats
