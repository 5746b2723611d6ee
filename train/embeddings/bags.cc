#include "train/embeddings/bags.h"

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/require.h"
#include "kernels/ops/indices.h"

namespace tfkeep::train {
namespace {

void require_of_lookup(bool holds, const char* rule) {
  if (!holds) refuse(std::string("embedding lookup: ") + rule);
}

/// Shares the tensor if it is int64 already.
Tensor as_int64(const Tensor& integers, const char* what) {
  if (integers.dtype() == DType::Int64) return integers;
  if (integers.dtype() == DType::Int32) return cast(integers, DType::Int64);
  refuse(fmt::format("embedding lookup: {} must be int32 or int64, not {}", what,
                     dtype_name(integers.dtype())));
}

Bags with_ids(const Tensor& ids, const std::optional<Tensor>& weights) {
  require_of_lookup(ids.shape().rank() == 1, "sparse or ragged ids must be a vector");
  require_of_lookup(!weights || weights->shape() == ids.shape(),
                    "there must be one weight for each id");
  Bags bags{.ids = as_int64(ids, "the ids")};
  if (weights) bags.weights = cast(*weights, DType::Float64);
  return bags;
}

/// Gathers bags one id at a time.
struct Builder {
  void end_bag() { splits.push_back(static_cast<std::int64_t>(ids.size())); }
  [[nodiscard]] Bags finish(Shape shape, bool weighted) const {
    return {std::move(shape), Tensor::copy_of(splits), Tensor::copy_of(ids),
            weighted ? std::optional(Tensor::copy_of(weights)) : std::nullopt};
  }
  std::vector<std::int64_t> splits{0};
  std::vector<std::int64_t> ids;
  std::vector<double> weights;
};

/// `column_of(entry, place)` says where in its example the id at that place of its bag belongs.
template <class ColumnOf>
Bags sequences_from(const Bags& examples, std::int64_t length, ColumnOf column_of) {
  require_of_lookup(examples.shape.rank() == 1 && !examples.weights,
                    "a sequence takes ids of shape [batch, length], and no weights");
  const auto splits = examples.splits.values<std::int64_t>();
  Builder builder;
  for (std::size_t example = 0; example + 1 < splits.size(); ++example) {
    std::int64_t entry = splits[example];
    for (std::int64_t column = 0; column < length; ++column) {
      for (; entry < splits[example + 1] && column_of(entry, entry - splits[example]) <= column;
           ++entry) {
        require_of_lookup(column_of(entry, entry - splits[example]) == column,
                          "sparse indices must be in row-major order");
        builder.ids.push_back(examples.ids.values<std::int64_t>()[entry]);
      }
      builder.end_bag();
    }
  }
  return builder.finish({examples.shape[0], length}, false);
}

}  // namespace

Bags Bags::of(const Tensor& ids) {
  const Tensor splits =
      Tensor::uninitialized(DType::Int64, {static_cast<std::int64_t>(ids.element_count()) + 1});
  const auto values = splits.mutable_values<std::int64_t>();
  std::iota(values.begin(), values.end(), std::int64_t{0});
  return {ids.shape(), splits, as_int64(ids, "the ids").flat_range(0, ids.element_count())};
}

Bags Bags::of(const SparseIds& ids) {
  Bags bags = with_ids(ids.ids, ids.weights);
  const std::size_t rank = ids.shape.rank();
  require_of_lookup(rank >= 1 && ids.indices.shape() ==
                                     Shape{ids.ids.shape()[0], static_cast<std::int64_t>(rank)},
                    "sparse indices must have a row for each id, and a column for each axis");
  bags.shape = Shape(std::vector(ids.shape.sizes().begin(), ids.shape.sizes().end() - 1));
  bags.splits =
      Tensor::zeros(DType::Int64, {static_cast<std::int64_t>(bags.shape.element_count()) + 1});
  const auto splits = bags.splits.mutable_values<std::int64_t>();

  const Tensor wide = as_int64(ids.indices, "the indices");
  const std::int64_t* index = wide.values<std::int64_t>().data();
  const std::int64_t* const sizes = ids.shape.sizes().data();
  std::uint64_t previous = 0;
  bool inside = true;
  bool ordered = true;
  for (std::int64_t entry = 1, count = ids.ids.shape()[0]; entry <= count; ++entry, index += rank) {
    std::uint64_t bag = 0;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      inside &= static_cast<std::uint64_t>(index[axis]) < static_cast<std::uint64_t>(sizes[axis]);
      if (axis + 1 < rank) bag = bag * sizes[axis] + index[axis];
    }
    if (!inside) break;
    ordered &= bag >= std::exchange(previous, bag);
    splits[bag + 1] = entry;
  }
  require_of_lookup(inside, "a sparse index lies outside its shape");
  require_of_lookup(ordered, "sparse indices must be in row-major order");
  // An empty bag ends where the one before it does.
  for (std::size_t bag = 1; bag < splits.size(); ++bag)
    splits[bag] = std::max(splits[bag], splits[bag - 1]);
  return bags;
}

Bags Bags::of(const RaggedIds& ids) {
  Bags bags = with_ids(ids.ids, ids.weights);
  bags.splits = as_int64(ids.row_splits, "the row splits");
  const auto splits = bags.splits.values<std::int64_t>();
  require_of_lookup(ids.row_splits.shape().rank() == 1 && !splits.empty() && splits.front() == 0 &&
                        splits.back() == ids.ids.shape()[0] && std::ranges::is_sorted(splits),
                    "row splits must rise from 0 to the number of ids");
  bags.shape = {static_cast<std::int64_t>(splits.size()) - 1};
  return bags;
}

Bags Bags::sequences_of(const SparseIds& ids, std::int64_t length) {
  const Bags examples = of(ids);
  const Tensor indices = as_int64(ids.indices, "the indices");
  return sequences_from(examples, length, [&](std::int64_t entry, std::int64_t) {
    return indices.values<std::int64_t>()[2 * entry + 1];
  });
}

Bags Bags::sequences_of(const RaggedIds& ids, std::int64_t length) {
  return sequences_from(of(ids), length, [](std::int64_t, std::int64_t place) { return place; });
}

Bags Bags::made_safe(Combiner combiner, std::optional<std::int64_t> default_id) const {
  const auto all_ids = ids.values<std::int64_t>();
  const auto all_weights = weights ? weights->values<double>() : std::span<const double>();
  const auto weight_drops = [&](double weight) {
    return combiner != Combiner::Sum && !(weight > 0);
  };
  constexpr std::uint64_t above_any_id = std::uint64_t{1} << 63;
  const bool has_negative = kernels::first_outside(all_ids, above_any_id) < all_ids.size();
  if (!default_id && !has_negative && std::ranges::none_of(all_weights, weight_drops)) return *this;

  const auto bounds = splits.values<std::int64_t>();
  Builder builder;
  const auto add = [&](std::int64_t id, double weight) {
    builder.ids.push_back(id);
    if (weights) builder.weights.push_back(weight);
  };
  for (std::size_t bag = 0; bag + 1 < bounds.size(); ++bag) {
    const std::size_t before = builder.ids.size();
    for (std::int64_t entry = bounds[bag]; entry < bounds[bag + 1]; ++entry) {
      const double weight = weights ? all_weights[entry] : 1;
      if (all_ids[entry] >= 0 && !weight_drops(weight)) add(all_ids[entry], weight);
    }
    if (default_id && builder.ids.size() == before) add(*default_id, 1);
    builder.end_bag();
  }
  return builder.finish(shape, weights.has_value());
}

double Bags::scale_of(std::size_t bag, Combiner combiner) const {
  if (combiner == Combiner::Sum) return 1;
  const auto bounds = splits.values<std::int64_t>().subspan(bag, 2);
  auto total = static_cast<double>(bounds[1] - bounds[0]);
  if (weights) {
    total = 0;
    for (const double weight : weights->values<double>().subspan(bounds[0], bounds[1] - bounds[0]))
      total += combiner == Combiner::Mean ? weight : weight * weight;
  }
  return total == 0 ? 0 : 1 / (combiner == Combiner::Mean ? total : std::sqrt(total));
}

}  // namespace tfkeep::train
