#include "tensor_bundle/folder/retention.h"

#include <tfkeep/checkpoint_reader.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "base/tensor/tensor_scan.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/folder/state_file.h"

namespace tfkeep::tensor_bundle {
namespace {

using enum CheckpointSeries::Standing;

/// Takes the oldest off the list until max_to_keep are left, and returns all that have aged out.
std::vector<Path> age(CheckpointSeries& series, const ManagerOptions& options) {
  std::size_t listed =
      std::ranges::count(series.entries, Listed, &CheckpointSeries::Entry::standing);
  std::vector<Path> expired;
  for (CheckpointSeries::Entry& entry : series.entries) {
    if (entry.standing == Listed && listed > options.max_to_keep.value_or(listed)) {
      --listed;
      const auto& hours = options.keep_checkpoint_every_n_hours;
      constexpr double seconds_per_hour = 3600;
      const bool is_due = hours && entry.time - *hours * seconds_per_hour >= series.preserved_until;
      entry.standing = is_due && main_file_of(entry.prefix) ? Preserved : Held;
      if (entry.standing == Preserved) series.preserved_until = entry.time;
    }
    if (entry.standing == Held) expired.push_back(entry.prefix);
  }
  return expired;
}

void list_as_newest(CheckpointSeries& series, const Path& prefix, const ManagedSave& save) {
  if (save.options.keep_best > 0) {
    series.keep_best = save.options.keep_best;
    series.higher_is_better = save.options.better == Better::Higher;
  }
  // The clock may have gone back.
  const double now = save.options.clock();
  series.preserved_until = std::min(series.preserved_until, std::nextafter(now, 0.0));
  for (CheckpointSeries::Entry& entry : series.entries) entry.time = std::min(entry.time, now);

  CheckpointSeries::Entry& entry = series.list(prefix, now);
  if (save.metric) entry.metric = save.metric;
}

void record_within(storage::FolderUpdate& update, const Reservation& saved,
                   const Freshness& freshness, const std::optional<ManagedSave>& managed) {
  const Path folder = storage::folder_of(saved.prefix());
  const Path prefix = folder / saved.prefix().filename();
  Retention retention(folder, update);
  if (freshness.is_outdated()) {
    if (!saved.is_replacement()) remove_checkpoints({&prefix, 1});
    throw OutdatedCopy(prefix);
  }
  if (!saved.is_replacement()) retention.ledger.forget(prefix);  // It was deleted by hand.
  if (!managed) {
    retention.state = {.latest = prefix, .all = {{prefix}}};
    retention.sweep({});
    return;
  }
  CheckpointSeries& series =
      retention.ledger.series
          .try_emplace(managed->options.checkpoint_name,
                       CheckpointSeries{.preserved_until = managed->preserved_until})
          .first->second;
  list_as_newest(series, prefix, *managed);
  const std::vector<Path> expired = age(series, managed->options);
  retention.state = {prefix, series.listed(), series.preserved_until};
  retention.sweep(expired);
}

}  // namespace

Retention::Retention(Path folder, storage::FolderUpdate& update)
    : folder_(std::move(folder)),
      update_(update),
      state(readable_state(folder_)),
      ledger(folder_, state) {}

PruneResult Retention::sweep(const std::vector<Path>& expired, bool dry_run) {
  std::set<Path> best;
  for (const auto& [name, series] : ledger.series) {
    for (Path& prefix : series.best()) best.insert(std::move(prefix));
  }
  const auto reserved = expired.empty() ? std::set<std::string>() : update_.held_names();
  PruneResult result;
  for (const auto& entry : state.value().all) result.kept.push_back(entry.prefix);
  for (const Path& prefix : expired) {
    const auto name = name_inside(folder_, prefix);
    if (!name) ledger.forget(prefix);
    const bool is_spared = !name || best.contains(prefix) || reserved.contains(*name);
    (is_spared ? result.spared : result.deleted).push_back(prefix);
  }
  if (dry_run) return result;

  update_.clear_killed_writes();
  ledger.write(update_);
  // What no manager has listed is not in the ledger, and stays in the state file until it is gone.
  CheckpointState meanwhile = *state;
  for (const Path& prefix : result.deleted | std::views::reverse) {
    if (ledger.owner_of(prefix) == nullptr) meanwhile.all.insert(meanwhile.all.begin(), {prefix});
  }
  write_checkpoint_state(folder_, meanwhile, update_);
  remove_checkpoints(result.deleted);
  for (const Path& prefix : result.deleted) ledger.forget(prefix);
  if (meanwhile.all.size() != state->all.size()) write_checkpoint_state(folder_, *state, update_);
  if (!result.deleted.empty()) ledger.write(update_);
  return result;
}

void record_save(const Reservation& saved, const Freshness& freshness,
                 const std::optional<ManagedSave>& managed) {
  const Path folder = storage::folder_of(saved.prefix());
  storage::store_of(folder).update(folder, [&](storage::FolderUpdate& update) {
    record_within(update, saved, freshness, managed);
  });
}

std::unique_ptr<TensorSource> open_verified(const Path& prefix, std::optional<Error>& fault) {
  try {
    if (!main_file_of(prefix))
      throw Error(ErrorCode::NotFound, Location{index_path(prefix)}, "the index is missing");
    std::unique_ptr<TensorSource> source = load_checkpoint(prefix);
    TensorScan::of_all(*source).run();
    return source;
  } catch (const Error& error) {
    if (is_system_failure(error)) throw;
    fault = error;
    return nullptr;
  }
}

}  // namespace tfkeep::tensor_bundle
