#include "base/tensor/tensor_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/tensor/slicing.h"
#include "base/text.h"

namespace tfkeep::inline base {
namespace {

class MemoryPiece final : public PieceReader {
 public:
  explicit MemoryPiece(Tensor tensor) : tensor_(std::move(tensor)) {}
  void read(std::uint64_t first, const Tensor& target) override {
    copy_elements(tensor_, first, target, 0, target.element_count());
  }

 private:
  Tensor tensor_;
};

}  // namespace

std::vector<std::size_t> checked_pieces(const TensorSource& source, const TensorInfo& tensor,
                                        std::span<const Slice> pieces, const Slice& region) {
  tensor.require_readable();
  if (const auto fault = fault_in_cover(region, pieces)) {
    throw Error(ErrorCode::Corrupt, Location{source.origin().path},
                fmt::format("tensor {} cannot be put together: {}", quote(tensor.name), *fault),
                "if several workers saved it, merge all their parts");
  }
  std::vector<std::size_t> touched;
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    if (intersect(pieces[index], region).shape.element_count() == 0) continue;
    source.check_piece(tensor, index);
    touched.push_back(index);
  }
  return touched;
}

TensorStream::TensorStream(const TensorSource& source, const TensorInfo& tensor)
    : source_(source), tensor_(tensor), slices_(source.pieces(tensor)), pieces_(slices_.size()) {
  tensor.require_readable();
  if (slices_.size() == 1 && slices_[0].shape == tensor.shape) {
    source.check_piece(tensor, 0);
    pieces_[0].unread = tensor.shape.element_count();
    return;
  }
  const Slice whole = Slice::all_of(tensor.shape);
  for (const std::size_t index : checked_pieces(source, tensor, slices_, whole)) {
    const Slice& slice = slices_[index];
    std::vector<std::int64_t> last = slice.start;
    for (std::size_t axis = 0; axis < last.size(); ++axis) last[axis] += slice.shape[axis] - 1;
    pieces_[index].begin = *position_in(whole, slice.start);
    pieces_[index].end = *position_in(whole, last) + 1;
    pieces_[index].unread = slice.shape.element_count();
  }
}

void TensorStream::read(std::uint64_t first, const Tensor& target) {
  if (slices_.size() == 1) return read_piece(0, first, target);
  const std::uint64_t end = first + target.element_count();
  const Slice whole = Slice::all_of(tensor_.shape);
  std::vector<SharedRun> runs;
  for (std::size_t index = 0; index < pieces_.size(); ++index) {
    if (pieces_[index].begin >= end || pieces_[index].end <= first) continue;
    runs.clear();
    for_each_shared_run(whole, first, end, slices_[index],
                        [&](const SharedRun& run) { runs.push_back(run); });
    if (runs.empty()) continue;
    // Row-major order holds within a piece too, so the runs follow each other there.
    const std::uint64_t from = runs.front().in_second;
    const std::uint64_t count = runs.back().in_second + runs.back().count - from;
    if (runs.size() == 1) {
      read_piece(index, from, target.flat_range(runs.front().in_first - first, count));
      continue;
    }
    const Tensor packed = Tensor::uninitialized(tensor_.dtype, {static_cast<std::int64_t>(count)});
    read_piece(index, from, packed);
    for (const SharedRun& run : runs) {
      copy_elements(packed, run.in_second - from, target, run.in_first - first, run.count);
    }
  }
}

ReadAhead TensorStream::will_read(double begin, double end) {
  if (slices_.size() == 1) return reader_of(0).will_read(begin, end);
  const auto count = static_cast<double>(tensor_.shape.element_count());
  ReadAhead answer = ReadAhead::Needless;
  for (std::size_t index = 0; index < pieces_.size(); ++index) {
    const Piece& piece = pieces_[index];
    if (piece.begin == piece.end) continue;
    const auto within = [&](double part) {
      return std::clamp((std::round(part * count) - static_cast<double>(piece.begin)) /
                            static_cast<double>(piece.end - piece.begin),
                        0.0, 1.0);
    };
    if (within(begin) < within(end))
      answer = std::max(answer, reader_of(index).will_read(within(begin), within(end)));
  }
  return answer;
}

PieceReader& TensorStream::reader_of(std::size_t index) {
  Piece& piece = pieces_[index];
  const std::lock_guard lock(piece.opening);
  if (!piece.reader) piece.reader = source_.open_piece(tensor_, index);
  return *piece.reader;
}

void TensorStream::read_piece(std::size_t index, std::uint64_t first, const Tensor& target) {
  Piece& piece = pieces_[index];
  reader_of(index).read(first, target);
  if (piece.unread.fetch_sub(target.element_count()) == target.element_count())
    std::exchange(piece.reader, nullptr)->verify();
}

ReadAhead will_read_all(std::span<const std::unique_ptr<TensorStream>> streams, double begin,
                        double end) {
  ReadAhead answer = ReadAhead::Needless;
  for (const auto& stream : streams) {
    if (stream) answer = std::max(answer, stream->will_read(begin, end));
  }
  return answer;
}

void copy_elements(const Tensor& from, std::size_t first, const Tensor& to, std::size_t at,
                   std::size_t count) {
  if (from.holds_strings()) {
    std::copy_n(from.strings().data() + first, count, to.mutable_strings().data() + at);
  } else {
    const std::size_t size = dtype_size(from.dtype());
    std::copy_n(from.bytes().data() + first * size, count * size,
                to.mutable_bytes().data() + at * size);
  }
}

std::unique_ptr<PieceReader> piece_in_memory(Tensor tensor) {
  return std::make_unique<MemoryPiece>(std::move(tensor));
}

}  // namespace tfkeep::inline base
