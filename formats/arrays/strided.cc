#include "formats/arrays/strided.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/buffer.h"
#include "base/tensor/slicing.h"
#include "base/tensor/tensor_stream.h"
#include "storage/scratch_file.h"

namespace tfkeep::formats {
namespace {

constexpr std::size_t slab_bytes = std::size_t{16} << 20;

class PieceOnDemand final : public PieceReader {
 public:
  explicit PieceOnDemand(OpenPiece open) : open_(std::move(open)) {}

  void read(std::uint64_t first, const Tensor& target) override { opened().read(first, target); }
  void verify() override { opened().verify(); }

 private:
  PieceReader& opened() {
    once_.run([&] { piece_ = open_(); });
    return *piece_;
  }

  OpenPiece open_;
  CheckedOnce once_;
  std::unique_ptr<PieceReader> piece_;
};

struct StridedAxis {
  std::uint64_t size;
  std::uint64_t stride;
};

/// The same elements in the same order, on as few axes as possible, but at least one.
std::vector<StridedAxis> merged_axes(const View& view) {
  std::vector<StridedAxis> axes;
  for (std::size_t axis = 0; axis < view.shape.rank(); ++axis) {
    const StridedAxis inner{static_cast<std::uint64_t>(view.shape[axis]), view.strides[axis]};
    if (inner.size == 1) continue;
    if (!axes.empty() && axes.back().stride == inner.size * inner.stride) {
      axes.back() = {axes.back().size * inner.size, inner.stride};
    } else {
      axes.push_back(inner);
    }
  }
  if (axes.empty()) axes.push_back({1, 1});
  return axes;
}

std::uint64_t offset_at(std::span<const StridedAxis> axes, std::uint64_t position) {
  std::uint64_t offset = 0;
  for (std::size_t axis = axes.size(); axis-- > 0; position /= axes[axis].size)
    offset += position % axes[axis].size * axes[axis].stride;
  return offset;
}

View transposed_view(const View& view, std::span<const std::size_t> axes) {
  View result{view.offset, transposed(view.shape, axes)};
  for (const std::size_t axis : axes) result.strides.push_back(view.strides[axis]);
  return result;
}

View row_major_view(const Shape& shape) {
  View view{0, shape, std::vector<std::uint64_t>(shape.rank(), 1)};
  for (std::size_t axis = shape.rank(); axis-- > 1;)
    view.strides[axis - 1] = view.strides[axis] * static_cast<std::uint64_t>(shape[axis]);
  return view;
}

/// The axes from the longest stride to the shortest. Those that move nowhere keep their places.
std::vector<std::size_t> storage_order(const View& view) {
  std::vector<std::size_t> order(view.shape.rank());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::size_t> moving = order;
  std::erase_if(moving,
                [&](std::size_t axis) { return view.shape[axis] == 1 || view.strides[axis] == 0; });
  std::vector<std::size_t> sorted = moving;
  std::ranges::stable_sort(sorted, std::greater{}, [&](auto axis) { return view.strides[axis]; });
  for (std::size_t at = 0; at < moving.size(); ++at) order[moving[at]] = sorted[at];
  return order;
}

/// Copies rows of `columns.size` items, in tiles that stay in the cache however far apart the items
/// lie. `Width` is `width` if that is worth a loop of its own, and otherwise 0.
template <std::size_t Width>
void copy_in_tiles(std::span<const StridedAxis> rows, std::uint64_t row_count, StridedAxis columns,
                   std::size_t width, std::size_t element_size, const std::byte* from,
                   std::byte* to) {
  constexpr std::uint64_t tile_rows = 64;
  constexpr std::uint64_t tile_columns = 16;
  const std::size_t size = Width != 0 ? Width : width;
  const std::uint64_t step = columns.stride * element_size;
  std::uint64_t starts[tile_rows];
  for (std::uint64_t top = 0; top < row_count; top += tile_rows) {
    const std::uint64_t height = std::min(tile_rows, row_count - top);
    for (std::uint64_t row = 0; row < height; ++row)
      starts[row] = offset_at(rows, top + row) * element_size;
    for (std::uint64_t left = 0; left < columns.size; left += tile_columns) {
      const std::uint64_t count = std::min(tile_columns, columns.size - left);
      for (std::uint64_t row = 0; row < height; ++row) {
        const std::byte* const source = from + starts[row] + left * step;
        std::byte* const target = to + ((top + row) * columns.size + left) * size;
        for (std::uint64_t item = 0; item < count; ++item)
          std::memcpy(target + item * size, source + item * step, size);
      }
    }
  }
}

Tensor transposed_copy(const Tensor& tensor, std::span<const std::size_t> order) {
  const View view = transposed_view(row_major_view(tensor.shape()), order);
  Tensor result = Tensor::uninitialized(tensor.dtype(), view.shape);
  if (result.element_count() == 0) return result;
  std::vector<StridedAxis> axes = merged_axes(view);
  // Elements that stay neighbours move as one item.
  std::uint64_t item = 1;
  if (axes.size() > 1 && axes.back().stride == 1) {
    item = axes.back().size;
    axes.pop_back();
  }
  const std::size_t element_size = dtype_size(tensor.dtype());
  const std::size_t width = item * element_size;
  const auto copy = width == 2   ? copy_in_tiles<2>
                    : width == 4 ? copy_in_tiles<4>
                                 : copy_in_tiles<0>;
  copy(std::span(axes).first(axes.size() - 1), result.element_count() / item / axes.back().size,
       axes.back(), width, element_size, tensor.bytes().data(), result.mutable_bytes().data());
  return result;
}

Tensor read_slab(PieceReader& stored, std::uint64_t first, DType dtype, const Shape& shape) {
  Tensor slab = Tensor::uninitialized(dtype, shape);
  stored.read(first, slab.flat_range(0, slab.element_count()));
  return slab;
}

/// A large tensor, transposed a slab at a time. Each slab becomes a box of the result, and a stream
/// joins those as it does a partitioned variable's parts.
class TransposedSlabs final : public TensorSource, public PieceReader {
 public:
  TransposedSlabs(PieceReader& stored, DType dtype, const Shape& shape,
                  std::span<const std::size_t> axes) {
    storage::ScratchFile scratch;
    std::uint64_t first = 0;
    for (const Slice& slab : cut_in_order(shape, slab_bytes / dtype_size(dtype))) {
      const Tensor box = transposed_copy(read_slab(stored, first, dtype, slab.shape), axes);
      scratch.writer->write(box.bytes());
      boxes_.push_back({{}, box.shape()});
      for (const std::size_t axis : axes) boxes_.back().start.push_back(slab.start[axis]);
      offsets_.push_back(std::exchange(first, first + box.element_count()) * dtype_size(dtype));
      throw_if_interrupted();
    }
    file_ = std::move(scratch.reader);
    set_contents({}, {TensorInfo::numeric("", dtype, transposed(shape, axes))});
    stream_.emplace(*this, tensors()[0]);
  }

  void read(std::uint64_t first, const Tensor& target) override { stream_->read(first, target); }

  [[nodiscard]] std::vector<Slice> pieces(const TensorInfo&) const override { return boxes_; }
  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t box) const override {
    return piece_in_file(
        {file_, offsets_[box], boxes_[box].shape.element_count() * dtype_size(tensor.dtype)});
  }

 private:
  std::shared_ptr<const File> file_;
  std::vector<Slice> boxes_;
  std::vector<std::uint64_t> offsets_;
  std::optional<TensorStream> stream_;
};

/// Reads short runs of a range through a buffer, so that neighbours share a read.
class RunReader {
 public:
  explicit RunReader(const StoredRange& range) : range_(range) {}

  void read(std::uint64_t offset, MutableBytes target) {
    if (target.size() >= buffer_.size())
      return range_.file->read_exactly(range_.offset + offset, target);
    if (offset < begin_ || offset + target.size() > end_) {
      begin_ = offset;
      end_ = std::min(offset + buffer_.size(), range_.size);
      range_.file->read_exactly(range_.offset + begin_, buffer_.bytes().first(end_ - begin_));
    }
    std::memcpy(target.data(), buffer_.data() + (offset - begin_), target.size());
  }

 private:
  const StoredRange& range_;
  Buffer buffer_{8192};
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
};

/// A view that skips or repeats elements.
class GatheredPiece final : public PieceReader {
 public:
  GatheredPiece(StoredRange storage, std::vector<StridedAxis> axes)
      : storage_(std::move(storage)), axes_(std::move(axes)) {}

  void read(std::uint64_t first, const Tensor& target) override {
    const std::size_t width = dtype_size(target.dtype());
    const StridedAxis inner = axes_.back();
    RunReader runs(storage_);
    for (MutableBytes rest = target.mutable_bytes(); !rest.empty();) {
      const std::uint64_t count = std::min(inner.size - first % inner.size, rest.size() / width);
      const std::uint64_t start = offset_at(axes_, first);
      const std::uint64_t run = inner.stride == 1 ? count : 1;
      for (std::uint64_t done = 0; done < count; done += run)
        runs.read((start + done * inner.stride) * width, rest.subspan(done * width, run * width));
      rest = rest.subspan(count * width);
      first += count;
    }
    if (storage_.big_endian) swap_byte_order(target);
  }

  void verify() override { verify_checksum(storage_); }

 private:
  StoredRange storage_;
  std::vector<StridedAxis> axes_;
};

}  // namespace

std::unique_ptr<PieceReader> piece_on_demand(OpenPiece open) {
  return std::make_unique<PieceOnDemand>(std::move(open));
}

Shape transposed(const Shape& shape, std::span<const std::size_t> axes) {
  std::vector<std::int64_t> sizes;
  for (const std::size_t axis : axes) sizes.push_back(shape[axis]);
  return Shape(std::move(sizes));
}

std::unique_ptr<PieceReader> transposed_piece(OpenPiece open, DType dtype, Shape shape,
                                              std::vector<std::size_t> axes) {
  return piece_on_demand(
      [open = std::move(open), dtype, shape = std::move(shape), axes = std::move(axes)] {
        const std::unique_ptr<PieceReader> stored = open();
        std::unique_ptr<PieceReader> result;
        if (shape.element_count() * dtype_size(dtype) <= slab_bytes) {
          result = piece_in_memory(transposed_copy(read_slab(*stored, 0, dtype, shape), axes));
        } else {
          result = std::make_unique<TransposedSlabs>(*stored, dtype, shape, axes);
        }
        stored->verify();
        return result;
      });
}

std::optional<std::uint64_t> View::extent() const {
  if (shape.element_count() == 0) return 0;
  std::uint64_t last = offset;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    std::uint64_t reach = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last))
      return std::nullopt;
  }
  return last < Shape::max_element_count ? std::optional(last + 1) : std::nullopt;
}

bool covers(const View& view, std::uint64_t count) {
  if (view.shape.element_count() != count) return false;
  if (count == 0) return true;
  const std::vector<StridedAxis> axes = merged_axes(transposed_view(view, storage_order(view)));
  return view.offset == 0 && axes.size() == 1 && axes[0].stride == 1;
}

std::unique_ptr<PieceReader> view_in_file(StoredRange storage, DType dtype, const View& view) {
  if (view.shape.element_count() == 0) {
    storage.size = 0;
    return piece_in_file(std::move(storage));
  }
  const std::vector<std::size_t> order = storage_order(view);
  if (!std::ranges::is_sorted(order)) {
    const View stored = transposed_view(view, order);
    std::vector<std::size_t> back(order.size());
    for (std::size_t axis = 0; axis < order.size(); ++axis) back[order[axis]] = axis;
    return transposed_piece([=] { return view_in_file(storage, dtype, stored); }, dtype,
                            stored.shape, std::move(back));
  }
  storage.offset += view.offset * dtype_size(dtype);
  storage.size = (view.extent().value() - view.offset) * dtype_size(dtype);
  std::vector<StridedAxis> axes = merged_axes(view);
  if (axes.size() == 1 && axes[0].stride == 1) return piece_in_file(std::move(storage));
  return std::make_unique<GatheredPiece>(std::move(storage), std::move(axes));
}

}  // namespace tfkeep::formats
