#pragma once

#include <tfkeep/tensor_source.h>

#include <functional>
#include <memory>
#include <vector>

namespace tfkeep::checkpoints {

/// One tensor of a source that is made from another as it is read.
struct DerivedTensor {
  TensorInfo info;
  /// The tensor whose values it has, cast if the dtypes differ. Overflow is an error.
  const TensorInfo* from = nullptr;
  /// Rounding is an error too.
  bool exact = false;
  /// In place of `from`.
  std::function<std::unique_ptr<PieceReader>()> compute;
  /// The source of `from`, unless it is the one that the others come from.
  std::shared_ptr<const TensorSource> other;
  /// If not empty, `from` is transposed so.
  std::vector<std::size_t> axes;

  static DerivedTensor copy_of(const TensorInfo& tensor) { return {tensor, &tensor}; }
  static DerivedTensor of_constant(std::string name, const Tensor& value);
  void cast_to(DType dtype) {
    info.dtype = dtype;
    info.bytes = info.shape.element_count() * dtype_size(dtype);
  }
};

/// Throws InvalidArgument if two of `tensors` have one name.
std::shared_ptr<const TensorSource> derive(std::shared_ptr<const TensorSource> source,
                                           std::vector<DerivedTensor> tensors, Metadata metadata);
/// The same, for a result that says more of itself.
std::shared_ptr<const TensorSource> derive_with_origin(std::shared_ptr<const TensorSource> source,
                                                       std::vector<DerivedTensor> tensors,
                                                       TensorSource::Origin origin);

}  // namespace tfkeep::checkpoints
