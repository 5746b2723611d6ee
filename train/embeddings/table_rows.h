#pragma once

#include <tfkeep/embedding.h>

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace tfkeep::train {

/// Finds the row of an id in an embedding table's parts.
class TableRows {
 public:
  /// Throws InvalidArgument unless the parts hold whole rows, all of them, as `strategy` needs.
  TableRows(const Variable& table, PartitionStrategy strategy);

  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] std::size_t width() const noexcept { return width_; }
  [[nodiscard]] std::size_t row_bytes() const noexcept { return row_bytes_; }
  /// `outer`, followed by the shape of a row.
  [[nodiscard]] Shape shape_under(const Shape& outer) const;

  /// Throws InvalidArgument for an id outside the table.
  void check(std::span<const std::int64_t> ids) const;

  /// The part and the row in it.
  [[nodiscard]] std::pair<std::size_t, std::int64_t> locate(std::int64_t id) const;
  [[nodiscard]] const std::byte* row(std::int64_t id) const {
    const auto [part, index] =
        data_.size() == 1 ? std::pair<std::size_t, std::int64_t>(0, id) : locate(id);
    return data_[part] + static_cast<std::size_t>(index) * row_bytes_;
  }

 private:
  DType dtype_;
  Shape shape_;
  std::size_t width_ = 1;
  std::size_t row_bytes_ = 0;
  PartitionStrategy strategy_;
  std::vector<const std::byte*> data_;
  std::vector<std::int64_t> starts_;
};

}  // namespace tfkeep::train
