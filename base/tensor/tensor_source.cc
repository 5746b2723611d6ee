#include <tfkeep/tensor_source.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/failed_request.h"
#include "base/suggest.h"
#include "base/tensor/slicing.h"
#include "base/tensor/tensor_scan.h"
#include "base/tensor/tensor_stream.h"
#include "base/text.h"
#include "base/threads/parallel.h"

namespace tfkeep {
namespace {

void require_like(const TensorSource& source, const TensorInfo& stored, const Shape& shape,
                  const Tensor& target) {
  stored.require_readable();
  if (target.dtype() == stored.dtype && target.shape() == shape && target.writable()) return;
  throw Error(ErrorCode::InvalidArgument, Location{source.origin().path},
              fmt::format("tensor {} gives {} {}, but the target is {}{} {}", quote(stored.name),
                          dtype_name(stored.dtype), shape.to_string(),
                          target.writable() ? "" : "read-only ", dtype_name(target.dtype()),
                          target.shape().to_string()));
}

void require_inside(const TensorSource& source, const TensorInfo& stored, const Slice& slice) {
  if (slice.fits(stored.shape)) return;
  throw Error(ErrorCode::InvalidArgument, Location{source.origin().path},
              fmt::format("the slice {} does not fit tensor {} of shape {}", slice.to_string(),
                          quote(stored.name), stored.shape.to_string()));
}

/// Passes one stored piece to `take` in chunks, from several threads. Chunks that are not `wanted`
/// are read only where a checksum needs them.
void scan_piece(const TensorSource& source, const TensorInfo& tensor, std::size_t piece,
                std::uint64_t element_count,
                const std::function<bool(std::uint64_t begin, std::uint64_t end)>& wanted,
                const std::function<void(std::uint64_t first, const Tensor& chunk)>& take) {
  const bool checked = source.origin().has_checksums;
  const std::uint64_t width = bytes_per_element(tensor);
  const std::uint64_t step = std::clamp<std::uint64_t>(scan_chunk_bytes / width, 1, element_count);
  const auto reader = source.open_piece(tensor, piece);
  std::vector<Tensor> memory(buffered_worker_count());
  parallel_for(
      (element_count + step - 1) / step, memory.size(), [&](std::size_t index, std::size_t worker) {
        const std::uint64_t first = index * step;
        const std::uint64_t count = std::min(step, element_count - first);
        if (!checked && !wanted(first, first + count)) return;
        if (memory[worker].element_count() == 0) {
          memory[worker] = Tensor::uninitialized(tensor.dtype, {static_cast<std::int64_t>(step)});
        }
        const Tensor chunk = memory[worker].flat_range(0, count);
        reader->read(first, chunk);
        take(first, chunk);
      });
  if (checked) reader->verify();
}

class MemorySource final : public TensorSource {
 public:
  explicit MemorySource(const NamedTensors& tensors) {
    std::vector<TensorInfo> infos;
    infos.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors) {
      infos.push_back(TensorInfo::of(name, tensor));
      values_.push_back(tensor);
    }
    set_contents({.format = "memory", .has_checksums = false}, std::move(infos));
  }

  [[nodiscard]] std::unique_ptr<PieceReader> open_piece(const TensorInfo& tensor,
                                                        std::size_t) const override {
    return piece_in_memory(values_[index_of(tensor)]);
  }

 private:
  std::vector<Tensor> values_;
};

}  // namespace

TensorInfo TensorInfo::numeric(std::string name, DType dtype, Shape shape) {
  const std::uint64_t bytes = shape.element_count() * dtype_size(dtype);
  return {std::move(name), dtype, std::move(shape), bytes};
}

TensorInfo TensorInfo::of(std::string name, const Tensor& tensor) {
  TensorInfo info = numeric(std::move(name), tensor.dtype(), tensor.shape());
  if (tensor.holds_strings()) {
    for (const std::string& element : tensor.strings()) info.bytes += element.size();
  }
  return info;
}

TensorInfo TensorInfo::listed_only(std::string name, Shape shape, std::uint64_t bytes,
                                   Unreadable why) {
  return {std::move(name), DType::Variant, std::move(shape), bytes,
          std::make_shared<const Unreadable>(std::move(why))};
}

std::string_view TensorInfo::stored_dtype() const noexcept {
  return unreadable ? unreadable->stored_dtype : dtype_name(dtype);
}

void TensorInfo::require_readable() const {
  if (unreadable) throw Error(unreadable->error);
}

void TensorSource::set_contents(Origin origin, std::vector<TensorInfo> tensors) {
  origin_ = std::move(origin);
  tensors_ = std::move(tensors);
  const auto repeat = std::ranges::adjacent_find(tensors_, std::equal_to{}, &TensorInfo::name);
  if (repeat != tensors_.end()) {
    throw Error(ErrorCode::Corrupt, Location{origin_.path},
                "two tensors are named " + quote(repeat->name));
  }
}

std::vector<Slice> TensorSource::pieces(const TensorInfo& tensor) const {
  std::vector<Slice> whole;
  whole.push_back(Slice::all_of(tensor.shape));
  return whole;
}

const TensorInfo* TensorSource::find(std::string_view name) const noexcept {
  const auto found = std::ranges::lower_bound(tensors_, name, std::less{}, &TensorInfo::name);
  return found != tensors_.end() && found->name == name ? &*found : nullptr;
}

const TensorInfo& TensorSource::info(std::string_view name) const {
  if (const TensorInfo* found = find(name)) return *found;
  std::vector<std::string_view> names;
  names.reserve(tensors_.size());
  for (const TensorInfo& tensor : tensors_) names.push_back(tensor.name);
  throw no_such_tensor(origin_.path, name, names);
}

Tensor TensorSource::read(std::string_view name) const {
  const std::vector<const TensorInfo*> one{&info(name)};
  Tensor tensor;
  TensorScan scan = TensorScan::of(*this, one);
  scan.target = [&](std::size_t) {
    return tensor = Tensor::uninitialized(one[0]->dtype, one[0]->shape);
  };
  scan.run();
  return tensor;
}

NamedTensors TensorSource::read_all() const {
  NamedTensors all;
  TensorScan scan = TensorScan::of_all(*this);
  scan.target = [&](std::size_t item) {
    const TensorInfo& stored = tensors_[item];
    return all
        .emplace_hint(all.end(), stored.name, Tensor::uninitialized(stored.dtype, stored.shape))
        ->second;
  };
  scan.run();
  return all;
}

void TensorSource::read_into(std::span<const Target> targets) const {
  std::vector<const TensorInfo*> stored;
  for (const Target& target : targets) {
    stored.push_back(&info(target.name));
    require_like(*this, *stored.back(), stored.back()->shape, target.tensor);
  }
  TensorScan scan = TensorScan::of(*this, stored);
  scan.target = [&](std::size_t item) { return targets[item].tensor; };
  scan.run();
}

void TensorSource::read_into(std::string_view name, const Tensor& target) const {
  const Target one[] = {{name, target}};
  read_into(one);
}

Tensor TensorSource::read_slice(std::string_view name, const Slice& slice) const {
  const TensorInfo& stored = info(name);
  require_inside(*this, stored, slice);
  checked_pieces(*this, stored, pieces(stored), slice);  // Before memory is set aside.
  Tensor tensor = Tensor::uninitialized(stored.dtype, slice.shape);
  read_slice_into(name, slice, tensor);
  return tensor;
}

void TensorSource::read_slice_into(std::string_view name, const Slice& slice,
                                   const Tensor& target) const {
  const TensorInfo& stored = info(name);
  require_inside(*this, stored, slice);
  require_like(*this, stored, slice.shape, target);
  const std::vector<Slice> slices = pieces(stored);
  for (const std::size_t index : checked_pieces(*this, stored, slices, slice)) {
    const Slice& piece = slices[index];
    const auto wanted = [&](std::uint64_t begin, std::uint64_t end) {
      bool any = false;
      for_each_shared_run(piece, begin, end, slice, [&](const SharedRun&) { any = true; });
      return any;
    };
    scan_piece(*this, stored, index, piece.shape.element_count(), wanted,
               [&](std::uint64_t first, const Tensor& chunk) {
                 for_each_shared_run(
                     piece, first, first + chunk.element_count(), slice, [&](const SharedRun& run) {
                       copy_elements(chunk, run.in_first - first, target, run.in_second, run.count);
                     });
               });
  }
}

Tensor TensorSource::read_elements(std::string_view name,
                                   std::span<const std::uint64_t> positions) const {
  const TensorInfo& stored = info(name);
  stored.require_readable();
  const std::vector<Slice> slices = pieces(stored);
  // For each piece: a position in it, and the place of that element in the result.
  using Pick = std::pair<std::uint64_t, std::size_t>;
  std::vector<std::vector<Pick>> picks(slices.size());
  const Shape one_element(std::vector<std::int64_t>(stored.shape.rank(), 1));
  for (std::size_t place = 0; place < positions.size(); ++place) {
    if (positions[place] >= stored.shape.element_count()) {
      throw Error(ErrorCode::InvalidArgument, Location{origin_.path},
                  fmt::format("tensor {} of shape {} has no element {}", quote(name),
                              stored.shape.to_string(), positions[place]));
    }
    const std::vector<std::int64_t> at = coordinates_of(positions[place], stored.shape);
    std::size_t holders = 0;
    for (std::size_t index = 0; index < slices.size(); ++index) {
      if (const auto position = position_in(slices[index], at)) {
        picks[index].emplace_back(*position, place);
        ++holders;
      }
    }
    // This throws, and says whether the pieces overlap or leave a gap.
    if (holders != 1) checked_pieces(*this, stored, slices, {at, one_element});
  }

  Tensor result =
      Tensor::uninitialized(stored.dtype, {static_cast<std::int64_t>(positions.size())});
  for (std::size_t index = 0; index < slices.size(); ++index) {
    std::vector<Pick>& list = picks[index];
    if (list.empty()) continue;
    std::sort(list.begin(), list.end());
    const auto from = [&](std::uint64_t position) {
      return std::lower_bound(list.begin(), list.end(), Pick{position, 0});
    };
    check_piece(stored, index);
    scan_piece(
        *this, stored, index, slices[index].shape.element_count(),
        [&](std::uint64_t begin, std::uint64_t end) { return from(begin) != from(end); },
        [&](std::uint64_t first, const Tensor& chunk) {
          std::for_each(from(first), from(first + chunk.element_count()), [&](Pick pick) {
            copy_elements(chunk, pick.first - first, result, pick.second, 1);
          });
        });
  }
  return result;
}

void TensorSource::read_in_chunks(
    std::string_view name, const std::function<void(std::uint64_t, const Tensor&)>& take) const {
  const std::vector<const TensorInfo*> one{&info(name)};
  TensorScan scan = TensorScan::of(*this, one);
  scan.merge = [&](ScanChunk& chunk) { take(chunk.first, chunk.values[0]); };
  scan.run();
}

void TensorSource::require_complete() const {
  for (const TensorInfo& tensor : tensors_) {
    if (tensor.unreadable && tensor.unreadable->error.code() != ErrorCode::Unsupported)
      tensor.require_readable();
    for (std::size_t piece = pieces(tensor).size(); piece-- > 0;) check_piece(tensor, piece);
  }
}

std::optional<Error> TensorSource::damage_behind(const TensorInfo& tensor,
                                                 const Error& failure) const {
  if (is_failed_request(failure)) throw Error(failure);
  if (!tensor.unreadable || failure.code() != ErrorCode::Unsupported) return failure;
  try {
    verify_unreadable(tensor);
    return std::nullopt;
  } catch (const Error& fault) {
    if (fault.code() == ErrorCode::Interrupted || is_failed_request(fault)) throw;
    return fault;
  }
}

std::vector<Damage> TensorSource::verify(const Progress& progress) const {
  std::vector<Damage> damage;
  TensorScan scan = TensorScan::of_all(*this);
  scan.failed = [&](std::size_t item, const Error& error) {
    if (const auto fault = damage_behind(tensors_[item], error))
      damage.push_back({tensors_[item].name, *fault});
  };
  scan.progress = progress;
  scan.run();
  return damage;
}

std::unique_ptr<TensorSource> source_of(const NamedTensors& tensors) {
  return std::make_unique<MemorySource>(tensors);
}

}  // namespace tfkeep
