#include "tensor_bundle/folder/ledger.h"

#include <tfkeep/checkpoint.pb.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/folder/state_file.h"

namespace tfkeep::tensor_bundle {
namespace {

using enum CheckpointSeries::Standing;
using Entry = CheckpointSeries::Entry;

constexpr const char* ledger_file_name = "checkpoint.metrics";

Entry entry_of(const proto::CheckpointLedger::Entry& stored, const Path& folder) {
  Entry entry{recorded_prefix(folder, stored.name()), Preserved, stored.time()};
  if (stored.held()) entry.standing = Held;
  if (stored.listed()) entry.standing = Listed;
  if (stored.has_metric()) entry.metric = stored.metric();
  return entry;
}

/// "ckpt" for "run/ckpt-12".
std::string series_name_of(const Path& prefix) {
  const std::string name = prefix.filename();
  return name.substr(0, name.rfind('-'));
}

bool is_gone(const Entry& entry) { return !main_file_of(entry.prefix); }

}  // namespace

CheckpointSeries::Entry* CheckpointSeries::find(const Path& prefix) {
  // Newest first, where the wanted one mostly is.
  const auto found = std::find_if(entries.rbegin(), entries.rend(), [&](const Entry& entry) {
    return entry.prefix.native() == prefix.native();
  });
  return found == entries.rend() ? nullptr : &*found;
}

CheckpointSeries::Entry& CheckpointSeries::list(const Path& prefix, double time) {
  Entry entry{prefix, Listed, time};
  if (const Entry* const old = find(prefix)) {
    entry.metric = old->metric;
    entries.erase(entries.begin() + (old - entries.data()));
  }
  return entries.emplace_back(std::move(entry));
}

std::vector<CheckpointState::Entry> CheckpointSeries::listed() const {
  std::vector<CheckpointState::Entry> listed;
  for (const Entry& entry : entries) {
    if (entry.standing == Listed) listed.push_back({entry.prefix, entry.time});
  }
  return listed;
}

std::vector<Path> CheckpointSeries::best() const {
  std::vector<const Entry*> ranked;
  for (const Entry& entry : entries) {
    if (entry.metric && !std::isnan(*entry.metric)) ranked.push_back(&entry);
  }
  std::ranges::stable_sort(ranked, {}, [&](const Entry* entry) {
    return higher_is_better ? -*entry->metric : *entry->metric;
  });
  std::vector<Path> prefixes;
  for (const Entry* entry : ranked) {
    if (prefixes.size() < keep_best && !is_gone(*entry)) prefixes.push_back(entry->prefix);
  }
  return prefixes;
}

Ledger::Ledger(Path folder, const std::optional<CheckpointState>& state)
    : folder_(std::move(folder)) {
  proto::CheckpointLedger message;
  if (storage::is_file(folder_ / ledger_file_name)) {
    read_text_message(folder_ / ledger_file_name, message,
                      "correct the file, or delete it to forget which checkpoints are the best");
  }
  on_disk_ = message.SerializeAsString();
  for (const auto& stored : message.series()) {
    CheckpointSeries& one = series[stored.name()] = {stored.keep_best(), stored.higher_is_better(),
                                                     stored.preserved_until()};
    for (const auto& entry : stored.checkpoint()) one.entries.push_back(entry_of(entry, folder_));
  }
  // The first format had no series: one list, with one keep_best.
  for (const auto& stored : message.checkpoint()) {
    Entry entry = entry_of(stored, folder_);
    series[series_name_of(entry.prefix)].entries.push_back(std::move(entry));
  }

  if (state) take_in(*state);
  for (auto& [name, one] : series) {
    if (message.keep_best() > 0) {
      one.keep_best = message.keep_best();
      one.higher_is_better = message.higher_is_better();
    }
    // As in TensorFlow, a listed checkpoint that was deleted by hand keeps its place in the list.
    std::erase_if(one.entries, [&](const Entry& entry) {
      const bool may_be_forgotten =
          entry.standing == Preserved || (entry.standing == Listed && !state);
      return may_be_forgotten && is_gone(entry);
    });
  }
}

void Ledger::take_in(const CheckpointState& state) {
  struct Known {
    CheckpointSeries* owner;
    double time;
  };
  std::map<std::string, Known> known;
  for (auto& [name, one] : series) {
    for (const Entry& entry : one.entries) known[entry.prefix] = {&one, entry.time};
  }
  std::set<std::string> in_state;
  std::set<CheckpointSeries*> changed;
  for (const auto& [prefix, time] : state.all) {
    if (!time) continue;  // No manager has listed it.
    in_state.insert(prefix);
    const auto found = known.find(prefix);
    CheckpointSeries& owner =
        found != known.end() ? *found->second.owner : series[series_name_of(prefix)];
    const bool is_new = found == known.end() || found->second.time < *time;
    if (is_new) owner.list(prefix, *time);
    if (is_new || owner.preserved_until < state.last_preserved_time) changed.insert(&owner);
  }
  for (CheckpointSeries* one : changed) {
    // Of those that TensorFlow has stopped listing, it deleted some and preserved the others.
    one->preserved_until = std::max(one->preserved_until, state.last_preserved_time);
    std::erase_if(one->entries, [&](const Entry& entry) {
      return entry.standing == Listed && !in_state.contains(entry.prefix) && is_gone(entry);
    });
    for (Entry& entry : one->entries) {
      if (entry.standing == Listed && entry.time <= one->preserved_until)
        entry.standing = Preserved;
    }
  }
}

CheckpointSeries* Ledger::owner_of(const Path& prefix) {
  for (auto& [name, one] : series) {
    if (one.find(prefix) != nullptr) return &one;
  }
  return nullptr;
}

void Ledger::forget(const Path& prefix) {
  for (auto& [name, one] : series)
    std::erase_if(one.entries, [&](const Entry& entry) { return entry.prefix == prefix; });
}

void Ledger::write(storage::FolderUpdate& update) {
  proto::CheckpointLedger message;
  for (const auto& [name, one] : series) {
    auto& stored = *message.add_series();
    stored.set_name(name);
    stored.set_keep_best(one.keep_best);
    stored.set_higher_is_better(one.higher_is_better);
    stored.set_preserved_until(one.preserved_until);
    for (const Entry& entry : one.entries) {
      if (entry.standing == Preserved && !entry.metric) continue;
      auto& added = *stored.add_checkpoint();
      added.set_name(recorded_name(folder_, entry.prefix));
      if (entry.metric) added.set_metric(*entry.metric);
      added.set_held(entry.standing == Held);
      added.set_listed(entry.standing == Listed);
      added.set_time(entry.time);
    }
  }
  std::string serialized = message.SerializeAsString();
  if (serialized == on_disk_) return;
  write_text_message(folder_ / ledger_file_name, message, update);
  on_disk_ = std::move(serialized);
}

}  // namespace tfkeep::tensor_bundle
