#pragma once

#include <tfkeep/tensor_source.h>
#include <tfkeep/variable.h>

#include <optional>
#include <string_view>

namespace tfkeep {

/// Which part of a table holds which id. A table is a Variable of a float dtype, whole or cut along
/// its first axis; ids are int32 or int64.
enum class PartitionStrategy {
  Div,  ///< The parts hold consecutive ids, so an id is a row of the whole.
  Mod   ///< Of P parts, part id % P holds it in row id / P. TensorFlow 1's default.
};

struct LookupOptions {
  PartitionStrategy strategy = PartitionStrategy::Div;
  /// Scales each fetched row down to this Euclidean norm, if it is longer.
  std::optional<double> max_norm;
};

/// The rows for `ids`, shaped as the ids and then as a row. An id outside the table is
/// InvalidArgument.
Tensor embedding_lookup(const Variable& table, const Tensor& ids,
                        const LookupOptions& options = {});

/// The same values; each distinct id is fetched and scaled once.
Tensor embedding_lookup_unique(const Variable& table, const Tensor& ids,
                               const LookupOptions& options = {});

/// Ids as in a `tf.SparseTensor`: `indices` is [n, rank], in row-major order.
struct SparseIds {
  Tensor indices;
  Tensor ids;
  Shape shape;
  std::optional<Tensor> weights;
};

/// Ids as in a `tf.RaggedTensor`: example i has those from row_splits[i] up to row_splits[i + 1].
struct RaggedIds {
  Tensor row_splits;
  Tensor ids;
  std::optional<Tensor> weights;
};

enum class Combiner {
  Mean,  ///< Σ w·x / Σ w
  Sum,   ///< Σ w·x
  SqrtN  ///< Σ w·x / √(Σ w²)
};

struct CombineOptions {
  Combiner combiner = Combiner::Mean;
  /// The row for an example that is left without ids; otherwise it gets zeros.
  std::optional<std::int64_t> default_id;
  LookupOptions lookup;
};

/// Combines each example's rows, which removes the ids' last axis. Negative ids are dropped, and so
/// are ids whose weight is not positive, except in a sum.
Tensor safe_embedding_lookup_sparse(const Variable& table, const SparseIds& ids,
                                    const CombineOptions& options = {});
Tensor safe_embedding_lookup_sparse(const Variable& table, const RaggedIds& ids,
                                    const CombineOptions& options = {});

/// A table from a checkpoint, in the parts that it is stored in. A table that was trained with Mod
/// must be loaded this way, because its order of rows depends on them.
Variable load_table(const TensorSource& checkpoint, std::string_view name);
/// In the parts that it was trained in, from a file that lacks them: safetensors, .npz, or a bundle
/// that was saved with a shard size.
Variable load_table(const TensorSource& checkpoint, std::string_view name,
                    const Partitioner& partitioner);

/// A copy in other parts, in which each id finds the same values under the strategy `to`.
Variable repartition(const Variable& table, const Partitioner& partitioner,
                     PartitionStrategy from = PartitionStrategy::Div,
                     PartitionStrategy to = PartitionStrategy::Div);

}  // namespace tfkeep
