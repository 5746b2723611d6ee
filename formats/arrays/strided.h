#pragma once

// Tensors whose elements are not stored in row-major order.

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "formats/arrays/file_piece.h"

namespace tfkeep::formats {

/// A tensor may repeat stored elements, but not to this many bytes more than are stored.
inline constexpr std::uint64_t most_repeated_bytes = std::uint64_t{1} << 30;

using OpenPiece = std::function<std::unique_ptr<PieceReader>()>;

/// Calls `open` at the first read, for a piece that takes work to prepare.
std::unique_ptr<PieceReader> piece_on_demand(OpenPiece open);

/// Axis i of the result is axis `axes[i]` of `shape`, as in numpy.transpose.
Shape transposed(const Shape& shape, std::span<const std::size_t> axes);

/// The piece that `open` gives, which has `shape` and a dtype of fixed size, transposed. It is read
/// once and in order, into memory or, if it is large, into a scratch file.
std::unique_ptr<PieceReader> transposed_piece(OpenPiece open, DType dtype, Shape shape,
                                              std::vector<std::size_t> axes);

/// Where a tensor's elements lie among those of a storage.
struct View {
  std::uint64_t offset = 0;
  Shape shape;
  std::vector<std::uint64_t> strides;  ///< One for each axis. They may be 0, or overlap.

  /// How many elements the storage needs; nullopt if that overflows.
  [[nodiscard]] std::optional<std::uint64_t> extent() const;
};

/// The view must lie inside `storage`. One that leaves some of it out cannot compute its checksum,
/// so give it a storage from sharing_checksum().
std::unique_ptr<PieceReader> view_in_file(StoredRange storage, DType dtype, const View& view);

/// Whether the view has each of the first `count` elements exactly once.
bool covers(const View& view, std::uint64_t count);

}  // namespace tfkeep::formats
