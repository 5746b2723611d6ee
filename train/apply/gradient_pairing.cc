#include "train/apply/gradient_pairing.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/require.h"
#include "base/text.h"
#include "train/optimizers/training_state.h"

namespace tfkeep::train {
namespace {

/// Keras 3 stores a weight's `path` only in its slots' names, with "_" for "/".
std::multimap<std::string, const TensorInfo*> keras3_paths(const TensorCatalog& catalog,
                                                           const StoredOptimizer& optimizer) {
  std::multimap<std::string, const TensorInfo*> paths;
  if (optimizer.family != OptimizerFamily::Keras3 || optimizer.layout != Layout::Lists)
    return paths;
  for (const auto& [weight, slots] : optimizer.slots) {
    std::set<std::string> found;
    for (const auto& [list, slot] : slots) {
      const std::string& name = catalog.of(*slot).readable_name;
      const std::size_t start = name.rfind('/') + 1;
      for (const std::string_view ending :
           {"_momentum", "_velocity", "_accumulator", "_accumulated_grad"}) {
        if (name.ends_with(ending))
          found.insert(name.substr(start, name.size() - start - ending.size()));
      }
    }
    for (const std::string& path : found) paths.emplace(path, weight);
  }
  return paths;
}

}  // namespace

std::map<const TensorInfo*, const TensorInfo*> pair_gradients(const TensorCatalog& catalog,
                                                              const StoredOptimizer& optimizer,
                                                              const TensorSource& gradients) {
  const auto paths = keras3_paths(catalog, optimizer);
  const auto weight_named = [&](const std::string& name) -> const TensorInfo& {
    if (const auto found = catalog.called(name); found.size() == 1) return *found[0];
    std::string path = name;
    std::ranges::replace(path, '/', '_');
    return paths.count(path) == 1 ? *paths.find(path)->second : catalog.resolve(name);
  };
  std::map<const TensorInfo*, const TensorInfo*> pairs;
  for (const TensorInfo& gradient : gradients.tensors()) {
    if (gradient.name == object_graph_key || short_key(gradient.name) == "save_counter") continue;
    try {
      const TensorInfo& weight = weight_named(gradient.name);
      weight.require_readable();
      gradient.require_readable();
      if (const auto& entry = catalog.of(weight); entry.role != Role::Weight || entry.is_quantized)
        refuse(quote(weight.name) + (entry.is_quantized ? " is quantized" : " is not a weight"),
               "leave it out of the gradients");
      if (weight.shape != gradient.shape)
        refuse(fmt::format("it has the shape {}, and the weight {}", gradient.shape.to_string(),
                           weight.shape.to_string()));
      state_dtype(weight.dtype);  // Each throws for a dtype that cannot be trained.
      state_dtype(gradient.dtype);
      if (!pairs.emplace(&weight, &gradient).second)
        refuse("its weight has another gradient too", "leave one out");
    } catch (const Error& error) {
      throw Error(
          error.code(), Location{gradients.origin().path},
          fmt::format("the gradient {} fits no weight: {}", quote(gradient.name), error.cause()),
          error.remedy());
    }
  }
  if (pairs.empty())
    throw Error(ErrorCode::InvalidArgument, Location{gradients.origin().path},
                "there are no gradients here");
  return pairs;
}

}  // namespace tfkeep::train
