#include <fmt/core.h>
#include <tfkeep/checkpoint_manager.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/require.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/folder/retention.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

void require_a_sound_one(const Path& folder, const std::vector<CheckpointState::Entry>& kept) {
  std::optional<Error> fault = Error(ErrorCode::NotFound, "none of them exists");
  for (const auto& entry : kept | std::views::reverse) {
    if (open_verified(entry.prefix, fault)) return;
  }
  throw Error(
      fault->code(), Location{folder},
      fmt::format("nothing was deleted, because no checkpoint that would remain verifies ({})",
                  fault->finding()),
      "keep more of them; `tfkeep ckpt history` shows which are sound");
}

/// Marks the `expired` as Held. Adds to them those that the latest's series holds already, which
/// may no longer be among the best.
void hold(std::vector<Path>& expired, const CheckpointState& remaining, Ledger& ledger) {
  const auto has = [](const auto& items, const Path& prefix, auto... projection) {
    return std::ranges::find(items, prefix, projection...) != items.end();
  };
  const CheckpointSeries* const of_latest = ledger.owner_of(remaining.latest);
  for (auto& [name, series] : ledger.series) {
    for (CheckpointSeries::Entry& entry : series.entries) {
      if (has(expired, entry.prefix)) {
        entry.standing = CheckpointSeries::Standing::Held;
      } else if (entry.standing == CheckpointSeries::Standing::Held && &series == of_latest &&
                 !has(remaining.all, entry.prefix, &CheckpointState::Entry::prefix)) {
        expired.push_back(entry.prefix);
      }
    }
  }
}

PruneResult prune_within(storage::FolderUpdate& update, const Path& folder, std::size_t keep,
                         bool dry_run) {
  Retention retention(folder, update);
  CheckpointState& state = retention.state.emplace(get_checkpoint_state(folder).value());
  // Someone who edits the file to roll back changes only the latest; it must survive.
  const auto latest = std::ranges::find(state.all, state.latest, &CheckpointState::Entry::prefix);
  if (latest == state.all.end()) state.all.push_back({state.latest});

  std::vector<Path> expired;
  std::vector<Path> preserved;
  for (auto listed = std::exchange(state.all, {}); !listed.empty(); listed.pop_back()) {
    const CheckpointState::Entry& entry = listed.back();
    if (main_file_of(entry.prefix) && (state.all.size() < keep || entry.prefix == state.latest)) {
      state.all.insert(state.all.begin(), entry);
    } else if (entry.time && *entry.time <= state.last_preserved_time) {
      preserved.push_back(entry.prefix);
    } else {
      expired.insert(expired.begin(), entry.prefix);
    }
  }
  require_a_sound_one(folder, state.all);
  if (!main_file_of(state.latest)) state.latest = state.all.back().prefix;

  hold(expired, state, retention.ledger);
  PruneResult result = retention.sweep(expired, dry_run);
  result.spared.insert(result.spared.begin(), preserved.rbegin(), preserved.rend());
  return result;
}

}  // namespace

PruneResult prune_checkpoints(const Path& folder, std::size_t keep, bool dry_run) {
  if (keep == 0) refuse("at least one checkpoint must be kept");
  if (!storage::is_file(folder / state_file_name)) {
    storage::throw_if_denied(folder / state_file_name);
    throw Error(
        ErrorCode::NotFound, Location{folder},
        "there is no state file here, and only the checkpoints that it lists are ever deleted",
        "name the folder that holds the file `checkpoint`");
  }
  PruneResult result;
  storage::store_of(folder).update(folder, [&](storage::FolderUpdate& update) {
    result = prune_within(update, folder, keep, dry_run);
  });
  return result;
}

}  // namespace tfkeep
