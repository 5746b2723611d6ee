#include <tfkeep/checkpoint_manager.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "base/clock.h"
#include "base/notes.h"
#include "base/require.h"
#include "base/threads/look.h"
#include "storage/paths.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/folder/state_file.h"
#include "tensor_bundle/objects/checkpoint_call.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

CheckpointSeries series_in(const Path& folder, const std::string& name) {
  const NewLook look;
  return Ledger(folder, readable_state(folder)).series[name];
}

/// What a manager could resume from, at one moment.
struct Candidates {
  Candidates(const Path& folder, const std::string& name) {
    const NewLook look;
    // A damaged state file must not stop a run.
    const auto state = readable_state(folder, &state_fault);
    if (!state) storage::throw_if_denied(folder / state_file_name);  // Or it would start afresh.
    Ledger ledger(folder, state);
    const CheckpointSeries& series = ledger.series[name];

    std::vector<Path> own;
    for (const auto& entry : series.listed()) {
      if (main_file_of(entry.prefix)) own.push_back(entry.prefix);
    }
    const CheckpointSeries* const saved_last = state ? ledger.owner_of(state->latest) : nullptr;
    // The state file counts unless another manager wrote it, and this one has checkpoints too.
    const bool is_anothers = saved_last != nullptr && saved_last != &series;
    if (state && (own.empty() || !is_anothers)) {
      prefixes = newest_first(*state);
      notes = state->notes;
    }
    prefixes.insert(prefixes.end(), own.rbegin(), own.rend());
    const auto numbered = numbered_checkpoints(folder / name);
    for (const auto& [number, prefix] : numbered | std::views::reverse) prefixes.push_back(prefix);
    std::set<Path> seen;
    std::erase_if(prefixes, [&](const Path& prefix) { return !seen.insert(prefix).second; });
  }

  std::vector<Path> prefixes;  ///< In the order in which to try them.
  std::vector<std::string> notes;
  std::optional<Error> state_fault;
};

/// The first that verifies, held open so that no manager can take it away; or null.
std::unique_ptr<TensorSource> open_first_sound(const Candidates& candidates,
                                               Resumption& resumption) {
  if (const auto& fault = candidates.state_fault)
    resumption.passed_over.push_back({fault->path(), *fault});
  for (const Path& prefix : candidates.prefixes) {
    std::optional<Error> fault;
    if (std::unique_ptr<TensorSource> source = open_verified(prefix, fault)) {
      resumption.prefix = as_named(prefix);
      return source;
    }
    resumption.passed_over.push_back({as_named(prefix), fault.value()});
  }
  return nullptr;
}

std::unique_ptr<TensorSource> open_newest_sound(const Path& folder, const std::string& name,
                                                Resumption& resumption) {
  for (Candidates candidates(folder, name);;) {
    resumption = {};
    std::unique_ptr<TensorSource> source = open_first_sound(candidates, resumption);
    if (!resumption.passed_over.empty()) {
      // What looked damaged may have been deleted by a running trainer, which has saved another.
      const std::vector<Path> tried = std::move(candidates.prefixes);
      candidates = Candidates(folder, name);
      if (candidates.prefixes != tried) continue;
    }
    if (source) std::ranges::for_each(candidates.notes, [](const auto& note) { send_note(note); });
    return source;
  }
}

}  // namespace

CheckpointManager::CheckpointManager(Checkpoint& checkpoint, const Path& folder,
                                     ManagerOptions options)
    : checkpoint_(checkpoint), folder_(storage::anchored(folder)), options_(std::move(options)) {
  require(!folder_.empty(), "a CheckpointManager needs a folder");
  require(options_.max_to_keep != 0, "max_to_keep must be at least 1, or absent to keep all");
  require(options_.keep_checkpoint_every_n_hours.value_or(1) > 0,
          "keep_checkpoint_every_n_hours must be positive");
  require(!options_.checkpoint_interval || options_.step_counter,
          "checkpoint_interval needs a step_counter");
  require(
      !options_.checkpoint_name.empty() && options_.checkpoint_name.find('/') == std::string::npos,
      "checkpoint_name must be a name, not a path");
  // One spelling, so that prefixes can be compared: "run/" and "run//" become "run".
  folder_ = storage::folder_of(folder_ / options_.checkpoint_name);
  const Look look;
  const auto state = readable_state(folder_);
  const CheckpointSeries series = Ledger(folder_, state).series[options_.checkpoint_name];
  require(
      options_.keep_best == 0 || series.keep_best == 0 ||
          series.higher_is_better == (options_.better == Better::Higher),
      "this folder ranks its metric the other way round, so its best checkpoints would be deleted");
  if (!options_.clock) options_.clock = unix_seconds_now;
  first_preserved_until_ = state ? state->last_preserved_time : options_.clock() - 1;
}

std::optional<Path> CheckpointManager::save(const SaveRequest& request) {
  Checkpoint::Call call(checkpoint_);
  std::optional<std::int64_t> step;
  if (options_.checkpoint_interval) {
    step = options_.step_counter();
    if (last_saved_ && last_saved_->failures_before == call.failures()) {
      const std::int64_t since = *step - last_saved_->step;
      if (since == 0 || (request.check_interval && since < *options_.checkpoint_interval))
        return std::nullopt;
    }
  }
  const std::uint64_t failures = call.failures();
  try {
    Path saved =
        call.save({.path = folder_ / options_.checkpoint_name,
                   .options = options_.checkpoint,
                   .is_numbered = true,
                   .number = request.checkpoint_number,
                   .managed = ManagedSave{options_, first_preserved_until_, request.metric}});
    if (step) last_saved_ = {*step, failures};
    return saved;
  } catch (const OutdatedCopy& refusal) {
    // Not thrown, since an inherited SIGTERM handler must go on to end its worker.
    send_note(refusal.what());
    return std::nullopt;
  }
}

void CheckpointManager::sync() { checkpoint_.sync(); }

Resumption CheckpointManager::restore_or_initialize() {
  Checkpoint::Call call(checkpoint_, Checkpoint::Call::Handlers::Wait);
  call.sync();
  Resumption resumption;
  // In a bucket, a trainer may delete the checkpoint while it is read. There is then a newer one.
  const bool is_restored = storage::until_unchanged([&] {
    const auto source = open_newest_sound(folder_, options_.checkpoint_name, resumption);
    if (!source) return false;
    for (const auto& [path, error] : resumption.passed_over)
      send_note("passing over " + path.native() + ": " + error.finding());
    resumption.report = call.restore(*source, options_.checkpoint);
    return true;
  });
  if (!is_restored && !resumption.passed_over.empty()) {
    const Error& newest = resumption.passed_over.front().error;
    throw Error(newest.code(), Location{newest.path(), newest.offset()},
                newest.cause() + ", and no other checkpoint in the folder verifies",
                "restore the folder from a copy, or move it away to start afresh");
  }
  if (!is_restored) {
    if (options_.init_fn) call.run_with_signals(options_.init_fn);
    return resumption;
  }
  call.freshness(folder_ / options_.checkpoint_name).announce();
  if (options_.checkpoint_interval) last_saved_ = {options_.step_counter(), call.failures()};
  return resumption;
}

std::optional<Path> CheckpointManager::latest_checkpoint() {
  sync();
  for (const Path& prefix : Candidates(folder_, options_.checkpoint_name).prefixes) {
    if (main_file_of(prefix)) return as_named(prefix);
  }
  const auto any = tfkeep::latest_checkpoint(folder_);
  return any ? std::optional(as_named(*any)) : std::nullopt;
}

std::vector<Path> CheckpointManager::checkpoints() {
  sync();
  std::vector<Path> prefixes;
  for (const auto& entry : series_in(folder_, options_.checkpoint_name).listed())
    prefixes.push_back(as_named(entry.prefix));
  return prefixes;
}

std::vector<Path> CheckpointManager::best_checkpoints() {
  sync();
  std::vector<Path> prefixes = series_in(folder_, options_.checkpoint_name).best();
  std::ranges::transform(prefixes, prefixes.begin(), as_named);
  return prefixes;
}

}  // namespace tfkeep
