#pragma once

// The calls by which a pickle rebuilds one PyTorch tensor or NumPy array.

#include <optional>
#include <string>
#include <variant>

#include "formats/arrays/npy.h"
#include "formats/arrays/strided.h"
#include "formats/torch/pickle.h"

namespace tfkeep::formats {

/// The elements that tensors are views of. They lie outside the pickle.
struct StorageId {
  std::string key;
  std::optional<DType> dtype;
  std::size_t element_size = 1;
  /// Where this id starts in the stored elements, which is 0 except in the oldest files.
  std::uint64_t offset = 0;
  std::uint64_t element_count = 0;
};

struct StorageView {
  std::string key;
  DType dtype = DType::Float32;
  View view;
  // PyTorch applies these as the tensor is read.
  bool is_negated = false;
  bool is_conjugated = false;
};

/// A NumPy array, whose elements lie in the pickle.
struct InlineArray {
  NpyHeader header;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  bool is_utf8 = false;  ///< Protocol 2 has no bytes, and stores each as a character.
};

/// Such as a sparse tensor.
struct ForeignTensor {
  std::string form;
  Shape shape;
  std::vector<std::string> keys;  ///< Of the storages that it is made from.
};

using PickledTensor = std::variant<StorageView, InlineArray, ForeignTensor>;

// These throw Error without a location if a call has arguments that PyTorch would not give it.

/// Nullopt if the persistent id is not a storage's.
std::optional<StorageId> storage_id(const Pickle& pickle, PickleValue id);
/// Nullopt if `value` is neither a tensor nor an array.
std::optional<PickledTensor> pickled_tensor(const Pickle& pickle, PickleValue value);
/// A Python int, or a NumPy scalar that holds one.
std::optional<std::int64_t> pickled_integer(const Pickle& pickle, PickleValue value);

/// `pickle` is where the pickle lies.
std::unique_ptr<PieceReader> inline_elements(const InlineArray& array, const StoredRange& pickle);

}  // namespace tfkeep::formats
