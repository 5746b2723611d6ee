#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/failed_request.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/threads/look.h"
#include "checkpoints/inspect/statistics_scan.h"
#include "checkpoints/inspect/weight_growth.h"
#include "checkpoints/open/checkpoint_order.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

/// The weights' sizes in each checkpoint, kept until the order of the checkpoints is known.
struct RunSizes {
  GrowthSearch search;
  std::map<Path, WeightSizes> by_checkpoint;
};

std::optional<double> norm_of_weights(const TensorCatalog& catalog,
                                      const std::vector<Statistics>& statistics) {
  std::optional<double> norm;
  for (std::size_t item = 0; item < statistics.size(); ++item) {
    const TensorCatalog::Entry& entry = catalog.entries()[item];
    if (entry.role == Role::Weight && holds_floats(*entry.tensor) && statistics[item].finite() > 0)
      norm = std::hypot(norm.value_or(0), statistics[item].norm());
  }
  return norm;
}

/// `missing` receives the error if the checkpoint has no tensor `follow`.
void examine(HistoryEntry& entry, const std::optional<std::string>& follow,
             std::optional<Error>& missing, RunSizes& sizes) {
  const auto source = open_tensors(entry.checkpoint.path);
  const TensorGroup tensors = group_of(source->tensors());
  entry.bytes = total_bytes(tensors);
  entry.has_checksums = source->origin().has_checksums;

  std::vector<Statistics> statistics;
  TensorScan scan = statistics_scan(*source, tensors, statistics);
  std::vector<bool> damaged(tensors.size());
  scan.failed = [&](std::size_t item, const Error& error) {
    damaged[item] = true;
    statistics[item] = {};
    if (entry.fault && !is_failed_request(error)) return;
    if (const auto damage = source->damage_behind(*tensors[item], error)) entry.fault = damage;
  };
  scan.run();
  for (std::size_t item = 0; item < tensors.size(); ++item) {
    if (statistics[item].nan > 0) entry.with_nan.push_back(tensors[item]->name);
    if (statistics[item].infinite() > 0) entry.with_infinity.push_back(tensors[item]->name);
  }
  std::ranges::stable_sort(entry.with_nan, precedes_by_number);
  std::ranges::stable_sort(entry.with_infinity, precedes_by_number);

  entry.step = entry.checkpoint.step = stored_step(*source);
  const TensorCatalog catalog(*source);
  const auto is_weight = [&](const std::string& key) {
    return catalog.of(source->info(key)).role == Role::Weight;
  };
  std::ranges::copy_if(entry.with_nan, std::back_inserter(entry.turned_nan), is_weight);
  std::ranges::copy_if(entry.with_infinity, std::back_inserter(entry.turned_infinite), is_weight);
  if (!entry.fault) entry.norm = norm_of_weights(catalog, statistics);
  sizes.by_checkpoint[entry.checkpoint.path] = sizes.search.sizes_of(catalog, statistics);
  if (!follow) return;
  try {
    const auto item =
        static_cast<std::size_t>(&catalog.resolve(*follow) - source->tensors().data());
    tensors[item]->require_readable();
    if (!damaged[item]) entry.followed = statistics[item];
  } catch (const Error& error) {
    missing = error;
  }
}

/// With its fault, if it cannot be read.
HistoryEntry examined(const SavedCheckpoint& checkpoint, const std::optional<std::string>& follow,
                      std::optional<Error>& missing, RunSizes& sizes) {
  return storage::until_unchanged([&] {
    HistoryEntry entry{checkpoint};
    try {
      examine(entry, follow, missing, sizes);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Interrupted || is_failed_request(error)) throw;
      if (!entry.fault) entry.fault = error;
    }
    return entry;
  });
}

std::vector<HistoryEntry> examine_all(const std::vector<SavedCheckpoint>& saved,
                                      const std::optional<std::string>& follow,
                                      const Progress& progress, RunSizes& sizes) {
  std::vector<HistoryEntry> history;
  std::optional<Error> missing;
  std::uint64_t bytes = 0;
  const auto file_to_fetch = [&](std::size_t at) {
    const Path& prefix = saved[at / 2].path;
    return storage::ExpectedFile{at % 2 == 0 ? tensor_bundle::main_file_of(prefix).value_or(prefix)
                                             : tensor_bundle::data_path(prefix, 0, 1)};
  };
  for (const SavedCheckpoint& checkpoint : saved) {
    storage::will_read(2 * history.size(), 2 * saved.size(), file_to_fetch, /*bytes_each=*/1);
    bytes += history.emplace_back(examined(checkpoint, follow, missing, sizes)).bytes;
    if (progress) progress(bytes, bytes / history.size() * saved.size());
  }
  if (missing && std::ranges::none_of(
                     history, [](const HistoryEntry& entry) { return entry.followed.has_value(); }))
    throw Error(*missing);
  return history;
}

/// A checkpoint that a live run has deleted before its turn is no fault.
void leave_out_pruned(std::vector<HistoryEntry>& history, const Path& folder) {
  if (std::ranges::none_of(history, [](const auto& entry) { return entry.fault.has_value(); }))
    return;
  const NewLook look;
  std::set<Path> kept;
  for (const SavedCheckpoint& checkpoint : run_checkpoints(folder)) kept.insert(checkpoint.path);
  std::erase_if(history, [&](const HistoryEntry& entry) {
    return entry.fault && !kept.contains(entry.checkpoint.path);
  });
}

/// Call it once the checkpoints have their steps.
std::vector<HistoryEntry> in_order(std::vector<HistoryEntry> history,
                                   decltype(order_by_age)& order_of) {
  std::vector<SavedCheckpoint> saved(history.size());
  std::ranges::transform(history, saved.begin(), &HistoryEntry::checkpoint);
  std::vector<HistoryEntry> ordered;
  for (const std::size_t index : order_of(saved)) ordered.push_back(std::move(history[index]));
  return ordered;
}

/// Leaves in each `turned` list what the last sound checkpoint before it did not have.
void keep_only_turned(std::vector<HistoryEntry>& history,
                      std::vector<std::string> HistoryEntry::* all,
                      std::vector<std::string> HistoryEntry::* turned) {
  bool has_before = false;
  std::set<std::string_view> before;
  for (HistoryEntry& entry : history) {
    std::erase_if(entry.*turned,
                  [&](const std::string& key) { return !has_before || before.contains(key); });
    if (entry.fault) continue;
    before = {(entry.*all).begin(), (entry.*all).end()};
    has_before = true;
  }
}

std::vector<HistoryEntry> with_growth(std::vector<HistoryEntry> history, RunSizes sizes) {
  keep_only_turned(history, &HistoryEntry::with_nan, &HistoryEntry::turned_nan);
  keep_only_turned(history, &HistoryEntry::with_infinity, &HistoryEntry::turned_infinite);
  std::vector<WeightSizes> ordered;
  ordered.reserve(history.size());
  for (const HistoryEntry& entry : history)
    ordered.push_back(std::exchange(sizes.by_checkpoint[entry.checkpoint.path], {}));
  sizes.search.mark_growth(history, ordered);
  return history;
}

}  // namespace

std::vector<HistoryEntry> checkpoint_history(const Path& folder,
                                             const std::optional<std::string>& follow,
                                             const Progress& progress) {
  std::vector<HistoryEntry> history;
  RunSizes sizes;
  while (history.empty()) {
    const std::vector<SavedCheckpoint> saved = run_checkpoints(folder);
    if (saved.empty())
      throw Error(ErrorCode::NotFound, Location{folder}, "this folder holds no checkpoint",
                  "name the folder that holds their files");
    history = examine_all(saved, follow, progress, sizes);
    leave_out_pruned(history, folder);
  }
  return with_growth(in_order(std::move(history), order_by_age), std::move(sizes));
}

std::vector<HistoryEntry> history_of(const std::vector<Path>& checkpoints,
                                     const std::optional<std::string>& follow,
                                     const Progress& progress) {
  // Each may be named by any of its files.
  std::vector<Path> paths = checkpoints;
  for (Path& path : paths) {
    try {
      path = open_tensors(path)->origin().path;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Corrupt && error.code() != ErrorCode::Truncated) throw;
      if (!storage::is_folder(path)) continue;
      if (const auto inside = saved_checkpoints(path); inside.size() == 1) path = inside[0].path;
    }
  }
  RunSizes sizes;
  auto history = examine_all(named_checkpoints(paths), follow, progress, sizes);
  return with_growth(in_order(std::move(history), order_of_named), std::move(sizes));
}

}  // namespace tfkeep
