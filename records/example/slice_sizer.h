#pragma once

#include <algorithm>
#include <cstddef>

namespace tfkeep::records {

/// Chooses how many rows to handle at a time. A column costs time and memory for every row of a
/// slice, however few rows have it, so rows that share few names go in short slices.
class SliceSizer {
 public:
  explicit SliceSizer(std::size_t most_rows) : most_rows_(most_rows) {}

  [[nodiscard]] std::size_t rows() const noexcept { return rows_; }

  /// The last slice had `cells`, its rows times its columns, of which `present` were not missing.
  void learn(std::size_t cells, std::size_t present) noexcept {
    if (cells > present * 48) rows_ = std::max(rows_ / 2, fewest_rows);
    if (cells < present * 12) rows_ = std::min(rows_ * 4, most_rows_);
  }

 private:
  static constexpr std::size_t fewest_rows = 16;
  std::size_t most_rows_;
  std::size_t rows_ = fewest_rows;
};

}  // namespace tfkeep::records
