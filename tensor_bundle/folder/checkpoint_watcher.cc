#include <tfkeep/checkpoint_state.h>
#include <tfkeep/runtime.h>

#include <thread>
#include <utility>

#include "base/threads/gate.h"
#include "base/threads/look.h"
#include "storage/paths.h"
#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep {
using namespace tensor_bundle;

class CheckpointWatcher::State {
 public:
  State(const Path& folder, WatchOptions options)
      : folder_(storage::anchored(folder)), options_(std::move(options)) {}

  std::optional<Path> next() {
    for (Clock::time_point start = Clock::now();;) {
      Path prefix;
      const Finding finding = look(prefix);
      if (finding == Finding::New) return as_named(prefix);
      if (finding == Finding::TooSoon) start = Clock::now();
      if (finding == Finding::Nothing && is_overdue(start)) {
        if (!options_.give_up || options_.give_up()) return std::nullopt;
        start = Clock::now();
      }
      const std::chrono::milliseconds nap(finding == Finding::Busy ? 2 : 50);
      const Clock::time_point next_look = Clock::now() + storage::time_between_looks(folder_, nap);
      do {
        throw_if_interrupted();
        if (options_.while_waiting) options_.while_waiting();
        std::this_thread::sleep_for(nap);
      } while (Clock::now() < next_look && !is_overdue(start));
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  enum class Finding { New, Nothing, TooSoon, Busy };

  [[nodiscard]] bool is_overdue(Clock::time_point start) const {
    return options_.timeout && Clock::now() - start >= *options_.timeout;
  }

  Finding look(Path& prefix) {
    gate_.open_if_stuck();
    const Turn turn(gate_);
    if (!last_version_.empty() && Clock::now() - last_returned_ < options_.min_interval)
      return Finding::TooSoon;
    const NewLook anew;
    const auto state = get_checkpoint_state(folder_);
    if (!state || !main_file_of(state->latest)) {
      storage::throw_if_denied(state ? index_path(state->latest) : folder_ / state_file_name);
      if (state || !options_.without_state_file) return Finding::Nothing;
      WatchOptions::Latest latest = options_.without_state_file();
      prefix = latest.path;
      const Finding finding = take(std::move(latest.version));
      return finding == Finding::Nothing && latest.is_changing ? Finding::TooSoon : finding;
    }
    // The index of a checkpoint that is being replaced passes through two versions.
    const Path folder = storage::folder_of(state->latest);
    std::string version;
    const auto read_version = [&] { version = version_of(state->latest); };
    if (!storage::store_of(folder).look_between_commits(folder, read_version)) return Finding::Busy;
    prefix = state->latest;
    return take(std::move(version));
  }

  Finding take(std::string version) {
    if (version.empty() || version == last_version_) return Finding::Nothing;
    last_version_ = std::move(version);
    last_returned_ = Clock::now();
    return Finding::New;
  }

  const Path folder_;
  const WatchOptions options_;
  Gate gate_{"the checkpoint watcher"};
  std::string last_version_;
  Clock::time_point last_returned_;
};

CheckpointWatcher::CheckpointWatcher(const Path& folder, WatchOptions options)
    : state_(std::make_unique<State>(folder, std::move(options))) {}
CheckpointWatcher::CheckpointWatcher(CheckpointWatcher&&) noexcept = default;
CheckpointWatcher& CheckpointWatcher::operator=(CheckpointWatcher&&) noexcept = default;
CheckpointWatcher::~CheckpointWatcher() = default;

std::optional<Path> CheckpointWatcher::next() { return state_->next(); }

}  // namespace tfkeep
