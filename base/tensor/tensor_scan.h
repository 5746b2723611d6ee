#pragma once

#include <tfkeep/tensor_source.h>

#include <any>
#include <cstdint>
#include <functional>
#include <vector>

namespace tfkeep::inline base {

/// Small enough to be checksummed and worked on while it is still in the core's cache.
inline constexpr std::size_t scan_chunk_bytes = std::size_t{256} << 10;

/// What an element takes in memory; for strings, the average.
std::uint64_t bytes_per_element(const TensorInfo& tensor);

struct SourceTensor {
  const TensorSource* source;
  const TensorInfo* tensor;
};

/// The same range of elements from each input of an item.
struct ScanChunk {
  std::size_t item = 0;
  std::uint64_t first = 0;
  bool last = false;
  std::vector<Tensor> values;
  /// Passed from `work` to `merge`.
  std::any result;
};

/// Streams many tensors through all cores in bounded memory. An item is one tensor, or several
/// with as many elements, read side by side. Each item has at least one chunk, and chunks do not
/// depend on the thread count.
struct TensorScan {
  std::size_t item_count = 0;
  std::function<std::vector<SourceTensor>(std::size_t item)> inputs;
  /// Optional: where to read a one-input item, called once it is known to be there.
  std::function<Tensor(std::size_t item)> target;
  /// Optional: runs in parallel. The values are gone afterwards; `merge` gets only the result.
  std::function<void(ScanChunk&)> work;
  /// Optional: runs in order. An item is verified by the time that its last chunk comes.
  std::function<void(ScanChunk&)> merge;
  /// Optional: takes an item's error in place of its remaining chunks, and lets the scan go on.
  std::function<void(std::size_t item, const Error&)> failed;
  Progress progress;

  /// A scan with one item for each of `tensors`, which must outlive it.
  static TensorScan of(const TensorSource& source, const std::vector<const TensorInfo*>& tensors);
  static TensorScan of_all(const TensorSource& source);

  void run() const;
};

}  // namespace tfkeep::inline base
