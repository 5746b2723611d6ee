#pragma once

#include <tfkeep/tensor_source.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

/// The elements that a NumPy subscript picks.
struct Selection {
  struct Axis {
    std::int64_t start = 0;
    std::int64_t step = 1;
    std::int64_t count = 0;
    bool dropped = false;  ///< Picked by a single index, so not an axis of the result.
  };
  std::vector<Axis> axes;

  /// Takes indices, ranges with steps, negative numbers and "...", with or without the brackets:
  /// "[0:3, :]". An empty subscript picks everything. Throws InvalidArgument.
  static Selection parse(std::string_view subscript, const Shape& shape);

  [[nodiscard]] Shape shape() const;
};

struct PrintOptions {
  enum class Notation { NumPy, Json };
  Notation notation = Notation::NumPy;
  /// In NumPy's notation, more elements than this are cut to the first and last three on each axis,
  /// and long strings are cut too. 0 prints all.
  std::uint64_t threshold = 1000;
  std::size_t line_width = 100;
};

/// Passes the text of the selected elements to `write`, in pieces. Floats have the shortest digits
/// that parse back to the same value. No value is written before it has been verified.
void print_tensor(const TensorSource& source, std::string_view name, const Selection& selection,
                  const PrintOptions& options, const std::function<void(std::string_view)>& write);

}  // namespace tfkeep
