#include <tfkeep/checkpoint_analysis.h>

#include <algorithm>
#include <set>

#include "base/require.h"
#include "base/tensor/tensor_scan.h"
#include "checkpoints/inspect/statistics_scan.h"

namespace tfkeep {

CheckpointDiff diff_checkpoints(const TensorSource& before, const TensorSource& after,
                                const DiffOptions& options, std::vector<Damage>* damage) {
  if (!(options.tolerance.absolute >= 0 && options.tolerance.relative >= 0))
    refuse("a tolerance cannot be negative or NaN");
  std::vector<TensorDifference> pairs;
  for (const TensorInfo& tensor : before.tensors())
    pairs.push_back({&tensor, after.find(tensor.name)});
  for (const TensorInfo& tensor : after.tensors()) {
    if (before.find(tensor.name) == nullptr) pairs.push_back({nullptr, &tensor});
  }
  std::vector<TensorCatalog> catalogs;
  if (!options.filter.include.empty() || !options.filter.exclude.empty()) {
    catalogs.emplace_back(before);
    catalogs.emplace_back(after);
  }
  const auto included = keys_matching(options.filter.include, catalogs);
  const auto excluded = keys_matching(options.filter.exclude, catalogs);
  std::erase_if(pairs, [&](const TensorDifference& pair) {
    return excluded.contains(pair.name()) || (!included.empty() && !included.contains(pair.name()));
  });
  std::ranges::sort(pairs, {}, &TensorDifference::name);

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
    checkpoints::collect_damage(damage, comparable[item]->name(), error);
    damaged.insert(comparable[item]);
  };
  scan.run();

  CheckpointDiff diff;
  for (const TensorDifference& pair : pairs) {
    if (damaged.contains(&pair)) continue;
    if (pair.change) diff.overall.append(*pair.change);
    if (pair.change && pair.change->beyond_tolerance == 0 &&
        (options.ignore_dtype || !pair.retyped())) {
      ++diff.equal_count;
    } else {
      diff.differences.push_back(pair);
    }
  }
  return diff;
}

}  // namespace tfkeep
