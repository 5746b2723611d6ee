#pragma once

#include <tfkeep/tensor_catalog.h>

#include <cstdint>
#include <vector>

namespace tfkeep::cli::ckpt {

struct Totals {
  std::uint64_t tensors = 0;
  std::uint64_t elements = 0;  ///< Of numbers; strings are not parameters.
  std::uint64_t bytes = 0;

  void add(const TensorInfo& tensor) {
    ++tensors;
    elements += dtype_size(tensor.dtype) != 0 ? tensor.shape.element_count() : 0;
    bytes += tensor.bytes;
  }
};

/// Prints tensors under the scopes in their names, with each scope's size. `depth` 0 prints all.
void print_scope_tree(const TensorCatalog& catalog, const std::vector<const TensorInfo*>& tensors,
                      std::uint64_t depth, bool largest_first);

}  // namespace tfkeep::cli::ckpt
