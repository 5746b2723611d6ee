#include <tfkeep/embedding.h>
#include <tfkeep/ops.h>

#include <algorithm>
#include <utility>

#include "base/tensor/slicing.h"
#include "train/embeddings/bags.h"

namespace tfkeep {
using namespace train;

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
  const std::vector<Slice> slices = row_parts(stored.shape, checkpoint.partitions(stored));
  if (slices.size() == 1) return checkpoint.read(name);
  std::vector<Variable::Part> parts;
  parts.reserve(slices.size());
  for (const Slice& slice : slices)
    parts.push_back({slice.start, checkpoint.read_slice(name, slice)});
  return {stored.shape, std::move(parts)};
}

Variable load_table(const TensorSource& checkpoint, std::string_view name,
                    const Partitioner& partitioner) {
  const TensorInfo& stored = checkpoint.info(name);
  Variable table = Variable::partitioned(stored.dtype, stored.shape, partitioner);
  for (const Variable::Part& part : table.parts())
    checkpoint.read_slice_into(name, part.slice(), part.tensor);
  return table;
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
