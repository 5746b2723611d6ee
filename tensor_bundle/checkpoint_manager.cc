#include <tfkeep/checkpoint_manager.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <set>
#include <utility>

#include "base/text.h"
#include "tensor_bundle/checkpoint_files.h"
#include "tensor_bundle/retention.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;
using Entry = CheckpointState::Entry;

double system_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

void require(bool holds, const char* rule) {
  if (!holds) throw Error(ErrorCode::InvalidArgument, rule);
}

/// A damaged state file must not stop a run: without it, checkpoints are found by their names.
std::optional<CheckpointState> readable_state(const Path& folder,
                                              std::vector<PassedOver>& passed_over) {
  try {
    return get_checkpoint_state(folder);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Corrupt) throw;
    passed_over.push_back({error.path(), error});
    return std::nullopt;
  }
}

void record_metric(CheckpointMetrics& metrics, const ManagerOptions& options, const Path& saved,
                   std::optional<double> metric) {
  if (options.keep_best > 0) {
    metrics.keep_best = options.keep_best;
    metrics.higher_is_better = options.better == Better::Higher;
  }
  std::erase_if(metrics.entries, [&](const auto& entry) { return entry.prefix == saved; });
  if (metric) metrics.entries.push_back({saved, *metric});
}

/// Lists a checkpoint that is on disk, and applies TensorFlow's rules of retention.
void record_save(const Path& folder, const ManagerOptions& options, double opened_at,
                 const Path& saved, std::optional<double> metric) {
  Retention retention(folder);
  CheckpointState& state = retention.state;
  std::vector<PassedOver> ignored;
  state = readable_state(folder, ignored)
              .value_or(CheckpointState{.last_preserved_time = opened_at - 1});

  // Times are capped in case the clock has gone back. Entries that have none, or that are not after
  // the last preserved one, are not a manager's to delete.
  const double now = options.clock();
  double& preserved_until = state.last_preserved_time =
      std::min(state.last_preserved_time, std::nextafter(now, 0.0));
  for (Entry& entry : state.all) entry.time = std::min(entry.time.value_or(preserved_until), now);
  std::erase_if(state.all, [&](const Entry& entry) {
    return *entry.time <= preserved_until || entry.prefix == saved;
  });
  state.all.push_back({saved, now});
  state.latest = saved;
  record_metric(retention.metrics, options, saved, metric);

  std::vector<Entry> expired;
  while (options.max_to_keep && state.all.size() > *options.max_to_keep) {
    Entry oldest = std::move(state.all.front());
    state.all.erase(state.all.begin());
    const auto& hours = options.keep_checkpoint_every_n_hours;
    if (hours && *oldest.time - *hours * 3600 >= preserved_until && main_file_of(oldest.prefix)) {
      preserved_until = *oldest.time;
    } else {
      expired.push_back(std::move(oldest));
    }
  }
  retention.sweep(expired);
}

/// Newest first: what the state file lists, then whatever else bears the manager's name.
std::vector<Path> candidates_in(const Path& stem, const std::optional<CheckpointState>& state) {
  std::vector<Path> candidates;
  if (state) {
    candidates.push_back(state->latest);
    // Those after the latest were rolled back by hand.
    auto entry =
        std::ranges::find(state->all.rbegin(), state->all.rend(), state->latest, &Entry::prefix);
    if (entry == state->all.rend()) entry = state->all.rbegin();
    for (; entry != state->all.rend(); ++entry) candidates.push_back(entry->prefix);
  }
  const auto numbered = numbered_checkpoints(stem);
  std::for_each(numbered.rbegin(), numbered.rend(),
                [&](const auto& found) { candidates.push_back(found.second); });
  std::set<Path> seen;
  std::erase_if(candidates, [&](const Path& prefix) { return !seen.insert(prefix).second; });
  return candidates;
}

void tell(const std::string& line) {
  std::fprintf(stderr, "tfkeep: %s\n", printable(line).c_str());
}

}  // namespace

CheckpointManager::CheckpointManager(Checkpoint& checkpoint, Path folder, ManagerOptions options)
    : checkpoint_(checkpoint), folder_(std::move(folder)), options_(std::move(options)) {
  require(!folder_.empty(), "a CheckpointManager needs a folder");
  require(options_.max_to_keep != 0, "max_to_keep must be at least 1, or absent to keep all");
  require(options_.keep_checkpoint_every_n_hours.value_or(1) > 0,
          "keep_checkpoint_every_n_hours must be positive");
  require(!options_.checkpoint_interval || options_.step_counter,
          "checkpoint_interval needs a step_counter");
  require(
      !options_.checkpoint_name.empty() && options_.checkpoint_name.find('/') == std::string::npos,
      "checkpoint_name must be a name, not a path");
  const CheckpointMetrics metrics = CheckpointMetrics::read(folder_);
  require(
      options_.keep_best == 0 || metrics.keep_best == 0 ||
          metrics.higher_is_better == (options_.better == Better::Higher),
      "this folder ranks its metric the other way round, so its best checkpoints would be deleted");
  if (!options_.clock) options_.clock = system_time;
  opened_at_ = options_.clock();
}

std::optional<Path> CheckpointManager::save(const SaveRequest& request) {
  std::optional<std::int64_t> step;
  if (options_.checkpoint_interval) {
    step = options_.step_counter();
    const bool too_soon =
        last_saved_step_ &&
        (*step == *last_saved_step_ ||
         (request.check_interval && *step < *last_saved_step_ + *options_.checkpoint_interval));
    if (too_soon) {
      // Reports a failed save at once, but does not make the training loop wait for a running one.
      if (checkpoint_.has_finished_writing()) sync();
      return std::nullopt;
    }
  }
  sync();
  // The record may outlive this manager, on the writing thread.
  const auto record = [options = options_, opened_at = opened_at_,
                       metric = request.metric](const Path& saved) {
    record_save(folder_of(saved), options, opened_at, saved, metric);
  };
  Path saved = checkpoint_.save_numbered(folder_ / options_.checkpoint_name,
                                         request.checkpoint_number, options_.checkpoint, record);
  last_saved_step_ = step;
  return saved;
}

void CheckpointManager::sync() {
  try {
    checkpoint_.sync();
  } catch (...) {
    last_saved_step_.reset();  // That step was not saved after all.
    throw;
  }
}

Resumption CheckpointManager::restore_or_initialize() {
  sync();
  Resumption resumption;
  const auto state = readable_state(folder_, resumption.passed_over);
  for (const Path& prefix : candidates_in(folder_ / options_.checkpoint_name, state)) {
    if (const auto fault = first_fault_in(prefix)) {
      resumption.passed_over.push_back({prefix, *fault});
    } else {
      resumption.prefix = prefix;
      break;
    }
  }

  if (!resumption.prefix && !resumption.passed_over.empty()) {
    const Error& newest = resumption.passed_over.front().error;
    throw Error(newest.code(), Location{newest.path(), newest.offset()},
                newest.cause() + ", and no other checkpoint in the folder verifies",
                "restore the folder from a copy, or move it away to start afresh");
  }
  if (!resumption.prefix) {
    if (options_.init_fn) options_.init_fn();
    return resumption;
  }
  for (const std::string& note : state ? state->notes : std::vector<std::string>()) tell(note);
  for (const auto& [path, error] : resumption.passed_over) {
    tell("passing over " + path.native() + ": " + error.finding());
  }
  resumption.report = checkpoint_.restore(*resumption.prefix, options_.checkpoint);
  if (options_.checkpoint_interval) last_saved_step_ = options_.step_counter();
  return resumption;
}

std::optional<Path> CheckpointManager::latest_checkpoint() {
  sync();
  return tfkeep::latest_checkpoint(folder_);
}

std::vector<Path> CheckpointManager::checkpoints() {
  sync();
  const CheckpointState state = get_checkpoint_state(folder_).value_or(CheckpointState{});
  std::vector<Path> prefixes;
  prefixes.reserve(state.all.size());
  for (const Entry& entry : state.all) prefixes.push_back(entry.prefix);
  return prefixes;
}

std::vector<Path> CheckpointManager::best_checkpoints() {
  sync();
  return CheckpointMetrics::read(folder_).best();
}

}  // namespace tfkeep
