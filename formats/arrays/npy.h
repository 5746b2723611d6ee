#pragma once

// One array in NumPy's .npy format.

#include <tfkeep/tensor_source.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/arrays/file_piece.h"

namespace tfkeep::formats {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

struct NpyHeader {
  /// The header as stored; the data follows it.
  std::string bytes;
  /// Arrays of `S` and `U` are String tensors, the latter in UTF-8.
  DType dtype = DType::Float32;
  Shape shape;
  char kind = 'f';
  std::size_t item_size = 0;
  bool big_endian = false;
  bool fortran_order = false;
  /// Set if tfkeep has no such dtype. Only `shape` means anything then.
  std::optional<TensorInfo::Unreadable> unreadable;

  [[nodiscard]] std::uint64_t data_size() const { return shape.element_count() * item_size; }

  /// Sets the dtype's fields from text that starts with one such as "<f4".
  void parse_descr(std::string_view text);

  /// `head(n)` gives up to n bytes from the start of an array of `size` bytes. Errors have no
  /// location, which the caller adds.
  static NpyHeader read(const std::function<std::string(std::size_t)>& head, std::uint64_t size);
};

/// The elements in `data`, in row-major order whichever way they are stored.
std::unique_ptr<PieceReader> npy_elements(const NpyHeader& header, StoredRange data);

/// NumPy's name for a dtype, such as "<f4"; nullopt if it has none.
std::optional<std::string> npy_descr(DType dtype);

std::string npy_header(std::string_view descr, const Shape& shape);

}  // namespace tfkeep::formats
