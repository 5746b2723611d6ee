#pragma once

#include <array>

#include "base/bytes.h"
#include "formats/text/cell_number.h"

namespace tfkeep::records {

/// read_number() for many cells at once, one in each SIMD lane. It takes the usual cell, of up to
/// 15 digits with a sign and a decimal mark, and leaves any other to read_number().
struct NumberBlock {
  static constexpr std::size_t capacity = 128;
  /// In place of a cell's traits.
  static constexpr std::uint64_t unread = std::uint64_t{1} << 31;

  /// Loads 17 bytes from the cell's start, however short it is.
  void set(std::size_t index, std::string_view cell) {
    const auto negative = static_cast<std::size_t>((*cell.data() == '-') & !cell.empty());
    first_words[index] = load<std::uint64_t>(cell.data() + negative);
    second_words[index] = load<std::uint64_t>(cell.data() + negative + 8);
    shapes[index] = (cell.size() - negative) * 2 + negative;
  }
  void leave_unread(std::size_t index) { shapes[index] = 64; }

  /// Reads the first `count` cells.
  void read(std::size_t count, formats::DecimalMarks marks);

  [[nodiscard]] formats::Number operator[](std::size_t index) const {
    return {static_cast<std::int64_t>(integers[index]), static_cast<float>(reals[index]),
            static_cast<formats::Traits>(traits[index])};
  }

  template <class Value>
  using Lanes = std::array<Value, capacity>;
  alignas(64) Lanes<std::uint64_t> first_words{};
  Lanes<std::uint64_t> second_words{};
  Lanes<std::uint64_t> shapes{};  ///< Twice the size without the sign, plus one for a minus.
  Lanes<std::uint64_t> integers{};
  Lanes<double> reals{};  ///< Already rounded to float32.
  Lanes<std::uint64_t> traits{};
};

}  // namespace tfkeep::records
