#include "train/embeddings/table_rows.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/require.h"
#include "kernels/ops/indices.h"

namespace tfkeep::train {

TableRows::TableRows(const Variable& table, PartitionStrategy strategy)
    : dtype_(table.dtype()), shape_(table.shape()), strategy_(strategy) {
  const auto refuse_table = [&](const char* rule) {
    refuse(fmt::format("{} {} is not an embedding table: {}", dtype_name(dtype_),
                       shape_.to_string(), rule));
  };
  if (dtype_kind(dtype_) != DTypeKind::Float || shape_.rank() == 0)
    refuse_table("it must hold rows of floats");
  for (std::size_t axis = 1; axis < shape_.rank(); ++axis) width_ *= shape_[axis];
  row_bytes_ = width_ * dtype_size(dtype_);
  const auto count = static_cast<std::int64_t>(table.parts().size());
  std::int64_t next = 0;
  for (const Variable::Part& part : table.parts()) {
    const std::int64_t rows = part.tensor.shape()[0];
    if (part.start[0] != next || part.tensor.shape() != shape_under({rows}))
      refuse_table("its parts must be runs of whole rows, in order");
    const auto index = static_cast<std::int64_t>(data_.size());
    if (strategy == PartitionStrategy::Mod && rows != (shape_[0] - index + count - 1) / count)
      refuse_table("under Mod its parts must be an even split");
    data_.push_back(part.tensor.bytes().data());
    starts_.push_back(std::exchange(next, next + rows));
  }
  if (next != shape_[0]) refuse_table("some of its parts are elsewhere");
}

Shape TableRows::shape_under(const Shape& outer) const {
  std::vector<std::int64_t> sizes = outer.sizes();
  sizes.insert(sizes.end(), shape_.sizes().begin() + 1, shape_.sizes().end());
  return Shape(std::move(sizes));
}

void TableRows::check(std::span<const std::int64_t> ids) const {
  const std::size_t outside = kernels::first_outside(ids, static_cast<std::uint64_t>(shape_[0]));
  if (outside == ids.size()) return;
  refuse(fmt::format("embedding lookup: id {} is outside the table {}", ids[outside],
                     shape_.to_string()));
}

std::pair<std::size_t, std::int64_t> TableRows::locate(std::int64_t id) const {
  const auto count = static_cast<std::int64_t>(data_.size());
  if (strategy_ == PartitionStrategy::Mod) return {id % count, id / count};
  const auto after = std::ranges::upper_bound(starts_, id);
  return {after - starts_.begin() - 1, id - after[-1]};
}

}  // namespace tfkeep::train
