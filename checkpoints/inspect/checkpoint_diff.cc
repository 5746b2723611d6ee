#include <tfkeep/checkpoint_analysis.h>

#include <algorithm>
#include <set>

#include "base/require.h"
#include "base/tensor/tensor_scan.h"
#include "base/text.h"
#include "checkpoints/catalog/framework_names.h"
#include "checkpoints/inspect/model_pairing.h"
#include "checkpoints/inspect/statistics_scan.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

std::vector<TensorDifference> pairs_by_key(const TensorSource& before, const TensorSource& after) {
  std::vector<TensorDifference> pairs;
  for (const TensorInfo& tensor : before.tensors())
    pairs.push_back({&tensor, after.find(tensor.name)});
  for (const TensorInfo& tensor : after.tensors()) {
    if (before.find(tensor.name) == nullptr) pairs.push_back({nullptr, &tensor});
  }
  return pairs;
}

/// A graph that cannot be read is left to the comparison, which goes on past damage.
bool has_damaged_graph(const TensorSource& source) {
  try {
    ObjectGraph::of(source);
    return false;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Corrupt && error.code() != ErrorCode::Truncated) throw;
    return true;
  }
}

/// Those that the filter chooses.
std::vector<TensorDifference> chosen_pairs(const TensorSource& before, const TensorSource& after,
                                           const NameFilter& filter,
                                           std::optional<ModelPairing>& pairing) {
  const bool has_model = (belongs_to_saved_model(before) || belongs_to_saved_model(after)) &&
                         !has_damaged_graph(before) && !has_damaged_graph(after);
  std::vector<TensorCatalog> catalogs;
  if (has_model || !filter.include.empty() || !filter.exclude.empty()) {
    catalogs.emplace_back(before);
    catalogs.emplace_back(after);
  }
  const FilteredKeys keys{keys_matching(filter.include, catalogs),
                          keys_matching(filter.exclude, catalogs)};
  auto model = has_model ? pair_with_saved_model(catalogs[0], catalogs[1], keys) : std::nullopt;
  if (!model) require_layers_in_place(before, after);
  if (model) pairing = std::move(model->pairing);
  std::vector<TensorDifference> pairs =
      model ? std::move(model->pairs) : pairs_by_key(before, after);
  std::erase_if(pairs, [&](const TensorDifference& pair) { return !keys.allow(pair); });
  // The order in which they are stored, and so the fastest to read.
  if (!std::ranges::is_sorted(pairs, {}, &TensorDifference::name))
    std::ranges::stable_sort(pairs, {}, &TensorDifference::name);
  return pairs;
}

}  // namespace

CheckpointDiff diff_checkpoints(const TensorSource& before, const TensorSource& after,
                                const DiffOptions& options, std::vector<Damage>* damage) {
  if (!(options.tolerance.absolute >= 0 && options.tolerance.relative >= 0))
    refuse("a tolerance cannot be negative or NaN");
  CheckpointDiff diff;
  std::vector<TensorDifference> pairs = chosen_pairs(before, after, options.filter, diff.pairing);

  std::vector<TensorDifference*> comparable;
  for (TensorDifference& pair : pairs) {
    if (pair.before == nullptr || pair.after == nullptr || pair.before->shape != pair.after->shape)
      continue;
    pair.change.emplace();
    comparable.push_back(&pair);
  }
  TensorScan scan{.item_count = comparable.size(), .progress = options.progress};
  scan.inputs = [&](std::size_t item) {
    return std::vector<SourceTensor>{{&before, comparable[item]->before},
                                     {&after, comparable[item]->after}};
  };
  scan.work = [&](ScanChunk& chunk) {
    chunk.result = change_between(chunk.values[0], chunk.values[1], options.tolerance);
  };
  scan.merge = [&](ScanChunk& chunk) {
    comparable[chunk.item]->change->append(std::any_cast<Change&>(chunk.result));
  };
  std::set<const TensorDifference*> damaged;
  scan.failed = [&](std::size_t item, const Error& error) {
    collect_damage(damage, comparable[item]->name(), error);
    damaged.insert(comparable[item]);
  };
  scan.run();

  const auto is_no_difference = [&](const TensorDifference& pair) {
    return pair.change && pair.change->beyond_tolerance == 0 &&
           (options.ignore_dtype || !pair.retyped());
  };
  // An optimizer's step counts would swamp the weights' change.
  std::optional<TensorCatalog> roles;
  if (std::ranges::any_of(comparable, [](const auto* pair) { return pair->change->unequal != 0; }))
    roles.emplace(before, has_damaged_graph(before) ? std::nullopt : ObjectGraph::of(before));
  for (const TensorDifference* pair : comparable) {
    if (damaged.contains(pair)) continue;
    Change change = *pair->change;
    if ((roles && roles->of(*pair->before).role != Role::Weight) ||
        (!holds_floats(*pair->before) && !holds_floats(*pair->after)))
      change.sums = {};
    diff.overall.append(change);
    if (is_no_difference(*pair)) ++diff.equal_count;
  }
  std::erase_if(pairs, [&](const TensorDifference& pair) {
    return damaged.contains(&pair) || is_no_difference(pair);
  });
  std::ranges::stable_sort(pairs, precedes_by_number, &TensorDifference::name);
  diff.differences = std::move(pairs);
  return diff;
}

}  // namespace tfkeep
