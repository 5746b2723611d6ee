#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>

#include "base/failed_request.h"
#include "base/paths.h"
#include "checkpoints/inspect/statistics_scan.h"
#include "checkpoints/open/checkpoint_order.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

/// `missing` receives the error if the checkpoint has no tensor `follow`.
void examine(HistoryEntry& entry, const std::optional<std::string>& follow,
             std::optional<Error>& missing) {
  const auto source = open_tensors(entry.checkpoint.path);
  const TensorGroup tensors = group_of(source->tensors());
  entry.bytes = total_bytes(tensors);
  entry.has_checksums = source->origin().has_checksums;

  std::vector<Statistics> statistics;
  TensorScan scan = statistics_scan(*source, tensors, statistics);
  std::vector<bool> damaged(tensors.size());
  scan.failed = [&](std::size_t item, const Error& error) {
    damaged[item] = true;
    if (entry.fault && !is_failed_request(error)) return;
    if (const auto damage = source->damage_behind(*tensors[item], error)) entry.fault = damage;
  };
  scan.run();
  for (std::size_t item = 0; item < tensors.size(); ++item) {
    if (damaged[item]) continue;
    if (statistics[item].nan > 0) entry.with_nan.push_back(tensors[item]->name);
    if (statistics[item].infinite() > 0) entry.with_infinity.push_back(tensors[item]->name);
  }

  entry.step = entry.checkpoint.step = stored_step(*source);
  const TensorCatalog catalog(*source);  // Even without `follow`, since a damaged graph is a fault.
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

/// `order_of` sees the checkpoints once they have their steps.
std::vector<HistoryEntry> examine_all(std::vector<SavedCheckpoint> saved,
                                      decltype(order_by_age)& order_of,
                                      const std::optional<std::string>& follow,
                                      const Progress& progress) {
  std::vector<HistoryEntry> history;
  std::optional<Error> missing;
  std::uint64_t bytes = 0;
  const auto index_of = [&](std::size_t at) {
    return storage::ExpectedFile{
        tensor_bundle::main_file_of(saved[at].path).value_or(saved[at].path)};
  };
  for (const SavedCheckpoint& checkpoint : saved) {
    storage::will_read(history.size(), saved.size(), index_of, /*bytes_each=*/1);
    HistoryEntry& entry = history.emplace_back(HistoryEntry{checkpoint});
    try {
      examine(entry, follow, missing);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Interrupted) throw;
      // A live run may delete an old checkpoint meanwhile.
      if (is_failed_request(error) && !storage::is_changed_file(error)) throw;
      if (!entry.fault) entry.fault = error;
    }
    bytes += entry.bytes;
    if (progress) progress(bytes, bytes / history.size() * saved.size());
  }
  if (missing && std::ranges::none_of(
                     history, [](const HistoryEntry& entry) { return entry.followed.has_value(); }))
    throw Error(*missing);
  std::ranges::transform(history, saved.begin(), &HistoryEntry::checkpoint);
  std::vector<HistoryEntry> ordered;
  for (const std::size_t index : order_of(saved)) ordered.push_back(std::move(history[index]));
  return ordered;
}

}  // namespace

std::vector<HistoryEntry> checkpoint_history(const Path& folder,
                                             const std::optional<std::string>& follow,
                                             const Progress& progress) {
  std::vector<SavedCheckpoint> saved = run_checkpoints(folder);
  if (saved.empty())
    throw Error(ErrorCode::NotFound, Location{folder}, "this folder holds no checkpoint",
                "name the folder that holds their files");
  return examine_all(std::move(saved), order_by_age, follow, progress);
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
  return examine_all(named_checkpoints(paths), order_of_named, follow, progress);
}

}  // namespace tfkeep
