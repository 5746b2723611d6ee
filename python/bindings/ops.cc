#include <tfkeep/embedding.h>
#include <tfkeep/ops.h>

#include "python/bindings/bindings.h"

namespace tfkeep::python {
namespace {

using Sizes = std::vector<std::int64_t>;

/// How an op's parameter comes from Python.
template <class Parameter>
struct Argument {
  using Given = Parameter;
  static Parameter from(Given given) { return given; }
};
template <>
struct Argument<Tensor> {
  using Given = nb::handle;
  static Tensor from(Given given) { return to_read(given); }
};
template <>
struct Argument<std::vector<Tensor>> {
  using Given = nb::list;
  static std::vector<Tensor> from(const Given& given) {
    std::vector<Tensor> tensors;
    for (const nb::handle array : given) tensors.push_back(to_read(array));
    return tensors;
  }
};
template <>
struct Argument<DType> {
  using Given = std::string_view;
  static DType from(Given given) { return as_dtype(given); }
};
template <class Value>
struct Argument<std::optional<Value>> {
  using Given = std::vector<Value>;  ///< Of one value, or none.
  static std::optional<Value> from(const Given& given) {
    return given.empty() ? std::nullopt : std::optional(given[0]);
  }
};

template <class Result, class... Parameters>
void define(nb::module_& module, const char* name, Result (*op)(Parameters...)) {
  module.def(name, [op](const typename Argument<std::decay_t<Parameters>>::Given&... given) {
    const std::tuple arguments{Argument<std::decay_t<Parameters>>::from(given)...};
    return computing([&] { return std::apply(op, arguments); });
  });
}

std::vector<Tensor> unique_parts(const Tensor& vector, DType index_dtype, bool with_counts) {
  Unique found = (with_counts ? unique_with_counts : unique)(vector, index_dtype);
  return {std::move(found.values), std::move(found.indices), std::move(found.counts)};
}

Tensor unravel(const Tensor& indices, const Sizes& sizes) {
  return unravel_index(indices, Shape(sizes));
}

std::pair<std::vector<Tensor>, double> clip(const std::vector<Tensor>& tensors, double norm,
                                            std::optional<double> use_norm) {
  Clipped clipped = clip_by_global_norm(tensors, norm, use_norm);
  return {std::move(clipped.tensors), clipped.global_norm};
}

Tensor look_up(const Tensor& table, const Tensor& ids, std::optional<double> max_norm) {
  return embedding_lookup(table, ids, {.max_norm = max_norm});
}

/// `ids` holds the row splits, the ids and perhaps their weights.
Tensor combine(const Tensor& table, const std::vector<Tensor>& ids, int combiner,
               std::optional<std::int64_t> default_id, std::optional<double> max_norm) {
  const RaggedIds ragged{ids.at(0), ids.at(1),
                         ids.size() > 2 ? std::optional(ids[2]) : std::nullopt};
  return safe_embedding_lookup_sparse(
      table, ragged, {static_cast<Combiner>(combiner), default_id, {.max_norm = max_norm}});
}

}  // namespace

void bind_ops(nb::module_& module) {
  define(module, "cast", cast);
  define(module, "transpose", transpose);
  define(module, "tile", tile);
  define(module, "slice", slice);
  define(module, "concat", concat);
  define(module, "stack", stack);
  define(module, "unstack", unstack);
  define(module, "gather", gather);
  define(module, "unique", unique_parts);
  define(module, "scatter_update", tensor_scatter_nd_update);
  define(module, "scatter_add", tensor_scatter_nd_add);
  define(module, "scatter_sub", tensor_scatter_nd_sub);
  define(module, "scatter_min", tensor_scatter_nd_min);
  define(module, "scatter_max", tensor_scatter_nd_max);
  define<Tensor, const Tensor&, const Tensor&, const Sizes&, const Sizes&>(module, "tensordot",
                                                                           tensordot);
  define<Tensor, const Tensor&, const Tensor&, std::int64_t>(module, "tensordot", tensordot);
  define(module, "truncatediv", truncatediv);
  define(module, "truncatemod", truncatemod);
  define(module, "unravel_index", unravel);
  define(module, "clip_by_global_norm", clip);
  define(module, "health_pill", health_pill);
  define(module, "embedding_lookup", look_up);
  define(module, "combine_embeddings", combine);
  module.def("timestamp", timestamp);
}

}  // namespace tfkeep::python
