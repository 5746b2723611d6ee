#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/failed_request.h"
#include "checkpoints/open/checkpoint_order.h"
#include "formats/resolver/model_folder.h"
#include "storage/store.h"

namespace tfkeep {
namespace {

/// Other programs write a checkpoint in place, so it is there before it is whole.
class NewestWhole {
 public:
  explicit NewestWhole(const Path& folder) : folder_(storage::anchored(folder)) {}

  WatchOptions::Latest operator()() {
    const Clock::time_point now = Clock::now();
    if (now < next_look_) return latest_;
    latest_.is_changing = false;
    try {
      look(now);
    } catch (const Error& error) {
      if (!may_pass(error)) throw;
    }
    next_look_ = Clock::now() + std::max<Clock::duration>(9 * (Clock::now() - now), pause);
    return latest_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds pause{200};
  static constexpr std::chrono::seconds settling_time{1};

  struct Sighting {
    std::string stamp;
    Clock::time_point since;
    bool is_done = false;  ///< It has been given, or a newer one has.
  };

  /// Whether it may only say that a checkpoint has gone, or is not whole yet.
  [[nodiscard]] bool may_pass(const Error& error) const {
    if (error.code() == ErrorCode::InvalidArgument) return latest_.is_changing;
    if (error.code() == ErrorCode::Io) return storage::is_changed_file(error);
    return error.code() != ErrorCode::Interrupted && error.code() != ErrorCode::Unsupported &&
           !is_failed_request(error);
  }

  /// One that has a folder of its own is finished only when all in that is.
  static std::string stamp_of(const SavedCheckpoint& one) {
    if (!Path(one.name).has_parent_path()) return storage::status_of(one.path).stamp();
    std::string stamps;
    for (const std::string& name : storage::names_in(one.path.parent_path()))
      stamps += storage::status_of(one.path.parent_path() / name).stamp();
    return stamps;
  }

  void look(Clock::time_point now) {
    std::map<Path, Sighting> present;
    for (const SavedCheckpoint& one : checkpoints::run_checkpoints(folder_)) {
      const Sighting anew{stamp_of(one), now};
      const auto known = seen_.find(one.path);
      const bool is_same = known != seen_.end() && known->second.stamp == anew.stamp;
      present.emplace(one.path, is_same ? known->second : anew);
    }
    seen_ = std::move(present);
    const auto is_settled = [&](const Sighting& one) { return now - one.since >= settling_time; };
    const auto is_due = [&](const Sighting& one) { return is_settled(one) && !one.is_done; };
    const auto sightings = std::views::values(seen_);
    const auto unsettled = std::ranges::count_if(sightings, std::not_fn(is_settled));
    latest_.is_changing = unsettled != 0;
    if (std::ranges::none_of(sightings, is_due)) return;

    // A quick run is always writing its newest.
    const std::vector<Path> last = checkpoints::last_of_run(
        folder_, static_cast<std::size_t>(unsettled) + 1, checkpoints::Outsiders::PassOver);
    const auto newest = std::find_if(last.rbegin(), last.rend(), [&](const Path& path) {
      return seen_.contains(path) && is_settled(seen_[path]);
    });
    if (newest == last.rend()) return;
    if (is_due(seen_[*newest])) {
      open_tensors(*newest)->require_complete();
      latest_.path = formats::model_weights_among({*newest}) ? newest->parent_path() : *newest;
      latest_.version = newest->native() + storage::status_of(*newest).stamp();
    }
    for (Sighting& one : sightings) one.is_done = is_settled(one);
  }

  Path folder_;
  std::map<Path, Sighting> seen_;
  Clock::time_point next_look_;
  WatchOptions::Latest latest_;
};

}  // namespace

CheckpointWatcher watch_checkpoints(const Path& folder, WatchOptions options) {
  options.without_state_file = NewestWhole(folder);
  return CheckpointWatcher(folder, std::move(options));
}

}  // namespace tfkeep
