#include <tfkeep/embedding.h>
#include <tfkeep/ops.h>

#include <algorithm>
#include <utility>

#include "train/bags.h"

namespace tfkeep {
namespace {

Tensor combine_safely(const Variable& table, const Bags& bags, const CombineOptions& options) {
  return combine(TableRows(table, options.lookup.strategy),
                 bags.made_safe(options.combiner, options.default_id), options.combiner,
                 options.lookup.max_norm);
}

}  // namespace

Tensor embedding_lookup(const Variable& table, const Tensor& ids, const LookupOptions& options) {
  return combine(TableRows(table, options.strategy), Bags::of(ids), Combiner::Sum,
                 options.max_norm);
}

Tensor embedding_lookup_unique(const Variable& table, const Tensor& ids,
                               const LookupOptions& options) {
  const Unique distinct = unique(ids.flat_range(0, ids.element_count()));
  return gather(embedding_lookup(table, distinct.values, options),
                distinct.indices.reshaped(ids.shape()));
}

Tensor safe_embedding_lookup_sparse(const Variable& table, const SparseIds& ids,
                                    const CombineOptions& options) {
  return combine_safely(table, Bags::of(ids), options);
}

Tensor safe_embedding_lookup_sparse(const Variable& table, const RaggedIds& ids,
                                    const CombineOptions& options) {
  return combine_safely(table, Bags::of(ids), options);
}

Variable load_table(const TensorSource& checkpoint, std::string_view name) {
  const TensorInfo& stored = checkpoint.info(name);
  std::vector<Slice> slices = checkpoint.pieces(stored);
  const auto holds_whole_rows = [&](const Slice& slice) {
    return slice.shape.rank() > 0 &&
           std::equal(slice.shape.sizes().begin() + 1, slice.shape.sizes().end(),
                      stored.shape.sizes().begin() + 1);
  };
  if (slices.size() == 1 || !std::ranges::all_of(slices, holds_whole_rows))
    return checkpoint.read(name);
  std::ranges::sort(slices, {}, &Slice::start);
  std::vector<Variable::Part> parts;
  parts.reserve(slices.size());
  for (const Slice& slice : slices)
    parts.push_back({slice.start, checkpoint.read_slice(name, slice)});
  return {stored.shape, std::move(parts)};
}

Variable repartition(const Variable& table, const Partitioner& partitioner, PartitionStrategy from,
                     PartitionStrategy to) {
  const TableRows old_rows(table, from);
  Variable result = Variable::partitioned(table.dtype(), table.shape(), partitioner);
  const TableRows new_rows(result, to);
  const std::size_t size = old_rows.row_bytes();
  for (std::int64_t id = 0; id < table.shape()[0]; ++id) {
    const auto [part, row] = new_rows.locate(id);
    std::copy_n(old_rows.row(id), size,
                result.parts()[part].tensor.mutable_bytes().data() + row * size);
  }
  return result;
}

}  // namespace tfkeep
