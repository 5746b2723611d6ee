#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// The file `checkpoint`, in which TensorFlow and tfkeep list a folder's checkpoints.
/// Prefixes here include the folder.
struct CheckpointState {
  struct Entry {
    std::filesystem::path prefix;
    std::optional<double> time;  ///< Unix seconds. Only a manager records them.
  };
  std::filesystem::path latest;
  std::vector<Entry> all;  ///< Oldest first.
  double last_preserved_time = 0;
  /// Says so if a recorded path is gone, and its namesake beside the state file stands in for it.
  std::vector<std::string> notes;
};

/// nullopt if the folder has no state file. Throws Corrupt if it cannot be understood.
std::optional<CheckpointState> get_checkpoint_state(const std::filesystem::path& folder);

/// The prefix that the state file calls the latest. If that is gone, the newest listed one that
/// exists, and failing that the newest with a name like "ckpt-12". It is not verified.
std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& folder);

struct WatchOptions {
  using Seconds = std::chrono::duration<double>;
  /// The least time between two results.
  Seconds min_interval{0};
  /// How long each call waits; for ever if absent.
  std::optional<Seconds> timeout;
  /// Asked at each timeout whether to give up. If absent, the answer is yes.
  std::function<bool()> give_up;
  /// Called many times a second during a wait, which it can end by throwing.
  std::function<void()> while_waiting;

  struct Latest {
    std::filesystem::path path;
    std::string version;       ///< Differs for each save; empty if there is no checkpoint.
    bool is_changing = false;  ///< One is being written, so the wait must not time out.
  };
  /// Asked at each look that finds no state file. watch_checkpoints() sets it.
  std::function<Latest()> without_state_file;
};

/// Follows a folder's latest checkpoint, like TensorFlow's `checkpoints_iterator`. Checkpoints that
/// come and go between two calls are skipped. One saved over the same prefix counts as new.
/// Threads may share it, and each checkpoint goes to one of them.
class CheckpointWatcher {
 public:
  /// The folder need not exist yet.
  explicit CheckpointWatcher(const std::filesystem::path& folder, WatchOptions options = {});
  CheckpointWatcher(CheckpointWatcher&&) noexcept;
  CheckpointWatcher& operator=(CheckpointWatcher&&) noexcept;
  ~CheckpointWatcher();

  /// Waits for a latest checkpoint other than the last one returned; nullopt on giving up.
  std::optional<std::filesystem::path> next();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tfkeep
