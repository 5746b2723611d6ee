#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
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

/// The prefix that the state file calls the latest, if it exists. It is not verified.
std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& folder);

struct WatchOptions {
  using Seconds = std::chrono::duration<double>;
  /// The least time between two results.
  Seconds min_interval{0};
  /// How long each call waits; for ever if absent.
  std::optional<Seconds> timeout;
  /// Asked at each timeout whether to give up. If absent, the answer is yes.
  std::function<bool()> give_up;
};

/// Follows a folder's latest checkpoint, like TensorFlow's `checkpoints_iterator`. Checkpoints that
/// come and go between two calls are skipped. One saved over the same prefix counts as new.
class CheckpointWatcher {
 public:
  /// The folder need not exist yet.
  explicit CheckpointWatcher(std::filesystem::path folder, WatchOptions options = {});

  /// Waits for a latest checkpoint other than the last one returned; nullopt on giving up.
  std::optional<std::filesystem::path> next();

 private:
  std::filesystem::path folder_;
  WatchOptions options_;
  std::string last_version_;
  std::chrono::steady_clock::time_point last_returned_;
};

}  // namespace tfkeep
