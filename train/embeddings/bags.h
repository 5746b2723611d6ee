#pragma once

// Every kind of lookup as one: bags of ids, each of which makes one row of the result.

#include <tfkeep/embedding.h>

#include <cstdint>
#include <optional>

#include "train/embeddings/table_rows.h"

namespace tfkeep::train {

struct Bags {
  Shape shape;  ///< One bag for each of its elements.
  /// int64. Bag i holds the ids from splits[i] up to splits[i + 1].
  Tensor splits;
  Tensor ids;
  std::optional<Tensor> weights;  ///< float64.

  /// A bag for each id.
  static Bags of(const Tensor& ids);
  static Bags of(const SparseIds& ids);
  static Bags of(const RaggedIds& ids);
  /// [batch, length] bags of one id or none: each example's first `length`.
  static Bags sequences_of(const SparseIds& ids, std::int64_t length);
  static Bags sequences_of(const RaggedIds& ids, std::int64_t length);

  /// As safe_embedding_lookup_sparse() wants them.
  [[nodiscard]] Bags made_safe(Combiner combiner, std::optional<std::int64_t> default_id) const;

  /// What the weighted sum of a bag's rows is multiplied by; 0 where that would divide by 0.
  [[nodiscard]] double scale_of(std::size_t bag, Combiner combiner) const;
};

Tensor combine(const TableRows& table, const Bags& bags, Combiner combiner,
               std::optional<double> max_norm = {});

}  // namespace tfkeep::train
