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

  static DerivedTensor copy_of(const TensorInfo& tensor) { return {tensor, &tensor}; }
  static DerivedTensor of_constant(std::string name, const Tensor& value);
  void cast_to(DType dtype) { info = TensorInfo::numeric(info.name, dtype, info.shape); }
};

/// Throws InvalidArgument if two of `tensors` have one name.
std::shared_ptr<const TensorSource> derive(std::shared_ptr<const TensorSource> source,
                                           std::vector<DerivedTensor> tensors, Metadata metadata);

}  // namespace tfkeep::checkpoints
