#pragma once

#include <tfkeep/tensor_source.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace tfkeep::inline base {

/// One pass over a tensor, in row-major order, whatever pieces it is stored in.
/// The source must outlive it.
class TensorStream final : public PieceReader {
 public:
  /// Throws if the pieces do not make up the tensor, or the files cannot hold them.
  TensorStream(const TensorSource& source, const TensorInfo& tensor);

  /// Fills the vector `target` from element `first` on. Threads may read different ranges at once;
  /// no element may be read twice. The read that completes a stored piece verifies it, so trust
  /// the values once every element has been read. An empty tensor takes one empty read.
  void read(std::uint64_t first, const Tensor& target) override;
  /// Only for elements that no thread has begun to read.
  ReadAhead will_read(double begin, double end) override;

 private:
  struct Piece {
    std::uint64_t begin = 0;  // The tensor's positions that its elements lie between.
    std::uint64_t end = 0;
    std::atomic<std::uint64_t> unread;
    std::mutex opening;
    std::unique_ptr<PieceReader> reader;
  };
  PieceReader& reader_of(std::size_t index);
  void read_piece(std::size_t index, std::uint64_t first, const Tensor& target);

  const TensorSource& source_;
  const TensorInfo& tensor_;
  std::vector<Slice> slices_;
  std::vector<Piece> pieces_;
};

/// PieceReader::will_read() for each that is not null.
ReadAhead will_read_all(std::span<const std::unique_ptr<TensorStream>> streams, double begin,
                        double end);

/// The numbers of the pieces that `region` touches, once they are known to cover it and be there.
std::vector<std::size_t> checked_pieces(const TensorSource& source, const TensorInfo& tensor,
                                        std::span<const Slice> pieces, const Slice& region);

/// Copies `count` elements between tensors of one dtype.
void copy_elements(const Tensor& from, std::size_t first, const Tensor& to, std::size_t at,
                   std::size_t count);

/// A piece that is already in memory.
std::unique_ptr<PieceReader> piece_in_memory(Tensor tensor);

}  // namespace tfkeep::inline base
