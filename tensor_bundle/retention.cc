#include "tensor_bundle/retention.h"

#include <fmt/core.h>
#include <tfkeep/checkpoint_reader.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/tensor_scan.h"
#include "base/workspace.h"
#include "tensor_bundle/checkpoint_files.h"

namespace tfkeep {

using Path = std::filesystem::path;

Retention::Retention(Path folder)
    : folder_(std::move(folder)),
      lock_(folder_),
      metrics_on_disk_(CheckpointMetrics::read(folder_)) {
  metrics = metrics_on_disk_;
}

void Retention::write_metrics() {
  if (metrics == metrics_on_disk_) return;
  metrics.write(folder_, lock_);
  metrics_on_disk_ = metrics;
}

PruneResult Retention::sweep(const std::vector<CheckpointState::Entry>& expired, bool dry_run) {
  PruneResult result;
  for (const auto& entry : state.all) result.kept.push_back(entry.prefix);
  std::set<Path> listed(result.kept.begin(), result.kept.end());
  std::vector<Path> unlisted;
  unlisted.reserve(expired.size());
  for (const auto& entry : expired) unlisted.push_back(entry.prefix);
  for (CheckpointMetrics::Entry& entry : metrics.entries) {
    const bool expires_now = std::ranges::find(unlisted, entry.prefix) != unlisted.end();
    if (entry.held && !expires_now && !listed.contains(entry.prefix))
      unlisted.push_back(entry.prefix);
    entry.held = entry.held || expires_now;
  }
  const std::vector<Path> best = metrics.best();
  for (const Path& prefix : unlisted) {
    const bool spared = std::ranges::find(best, prefix) != best.end() || !inside(folder_, prefix);
    (spared ? result.spared : result.deleted).push_back(prefix);
  }
  if (dry_run) return result;

  clear_killed_writes(lock_);
  write_metrics();
  if (!result.deleted.empty()) {
    CheckpointState with_expired = state;
    with_expired.all.insert(with_expired.all.begin(), expired.begin(), expired.end());
    write_checkpoint_state(folder_, with_expired, lock_);
    for (const Path& prefix : result.deleted) remove_checkpoint(prefix);
  }
  write_checkpoint_state(folder_, state, lock_);
  std::erase_if(metrics.entries, [](const auto& entry) { return !main_file_of(entry.prefix); });
  write_metrics();
  return result;
}

std::optional<Error> first_fault_in(const Path& prefix) {
  try {
    if (!main_file_of(prefix))
      throw Error(ErrorCode::NotFound, Location{index_path(prefix)}, "the index is missing");
    TensorScan::of_all(*load_checkpoint(prefix)).run();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Io || error.code() == ErrorCode::Interrupted) throw;
    return error;
  }
}

PruneResult prune_checkpoints(const Path& folder, std::size_t keep, bool dry_run) {
  if (keep == 0) throw Error(ErrorCode::InvalidArgument, "at least one checkpoint must be kept");
  if (!is_file(folder / state_file_name)) {
    throw Error(
        ErrorCode::NotFound, Location{folder},
        "there is no state file here, and only the checkpoints that it lists are ever deleted",
        "name the folder that holds the file `checkpoint`");
  }
  Retention retention(folder);
  CheckpointState& state = retention.state = get_checkpoint_state(folder).value();
  // Someone who edits the file to roll back changes only the latest; it must survive.
  const auto latest = std::ranges::find(state.all, state.latest, &CheckpointState::Entry::prefix);
  if (latest == state.all.end()) state.all.push_back({state.latest});

  std::vector<CheckpointState::Entry> expired;
  std::vector<Path> preserved;
  std::vector<CheckpointState::Entry> listed = std::exchange(state.all, {});
  for (; !listed.empty(); listed.pop_back()) {
    const CheckpointState::Entry* const entry = &listed.back();
    if (main_file_of(entry->prefix) && (state.all.size() < keep || entry->prefix == state.latest)) {
      state.all.insert(state.all.begin(), *entry);
    } else if (entry->time && *entry->time <= state.last_preserved_time) {
      preserved.push_back(entry->prefix);
    } else {
      expired.insert(expired.begin(), *entry);
    }
  }

  std::optional<Error> fault = Error(ErrorCode::NotFound, "none of them exists");
  for (auto entry = state.all.rbegin(); fault && entry != state.all.rend(); ++entry)
    fault = first_fault_in(entry->prefix);
  if (fault) {
    throw Error(
        fault->code(), Location{folder},
        fmt::format("nothing was deleted, because no checkpoint that would remain verifies ({})",
                    fault->finding()),
        "keep more of them; `tfkeep ckpt history` shows which are sound");
  }
  if (!main_file_of(state.latest)) state.latest = state.all.back().prefix;

  PruneResult result = retention.sweep(expired, dry_run);
  result.spared.insert(result.spared.begin(), preserved.rbegin(), preserved.rend());
  return result;
}

}  // namespace tfkeep
