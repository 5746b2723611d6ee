#pragma once

#include <tfkeep/checkpoint.h>
#include <tfkeep/error.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

enum class Better { Lower, Higher };

struct ManagerOptions {
  /// How many of the newest to keep; all if absent.
  std::optional<std::size_t> max_to_keep = 5;
  /// Also keeps for good, and no longer lists, one checkpoint from each such span of time.
  std::optional<double> keep_checkpoint_every_n_hours;
  /// Also keeps this many with the best metric. With 0, the last setting for this name holds.
  std::size_t keep_best = 0;
  Better better = Better::Lower;

  std::string checkpoint_name = "ckpt";
  /// save() does nothing until `step_counter` has advanced by this much.
  std::optional<std::int64_t> checkpoint_interval;
  std::function<std::int64_t()> step_counter;
  /// Called by restore_or_initialize() when there is no checkpoint.
  std::function<void()> init_fn;

  CheckpointOptions checkpoint;
  /// Unix seconds. The system's clock if absent.
  std::function<double()> clock;
};

struct SaveRequest {
  /// In place of the automatic number. An existing checkpoint with it is replaced.
  std::optional<std::int64_t> checkpoint_number;
  /// What `keep_best` ranks by, such as the validation loss. Without one, a checkpoint that is
  /// replaced keeps its own.
  std::optional<double> metric;
  /// False saves even within `checkpoint_interval`, unless this very step has been saved.
  bool check_interval = true;
};

/// A checkpoint, or the state file, that could not be used.
struct PassedOver {
  std::filesystem::path path;
  Error error;
};

struct Resumption {
  /// Absent if there was no checkpoint.
  std::optional<std::filesystem::path> prefix;
  RestoreReport report;
  /// Newest first.
  std::vector<PassedOver> passed_over;
};

/// Saves numbered checkpoints into a folder and deletes old ones, as `tf.train.CheckpointManager`
/// does; the two can take turns on one folder.
///
/// It deletes only its own: those under its `checkpoint_name` that a manager has listed and has not
/// preserved, whatever else saves into the folder. Threads and signal handlers may call it as they
/// may call its Checkpoint.
class CheckpointManager {
 public:
  /// `checkpoint` must outlive the manager. Nothing is written yet.
  CheckpointManager(Checkpoint& checkpoint, const std::filesystem::path& folder,
                    ManagerOptions options = {});

  /// Returns the new prefix, or nullopt if `checkpoint_interval` says that it is too soon. Also
  /// in a forked child whose parent has saved since the fork: its copy of the values is older.
  /// Old checkpoints are deleted only once the new one and the state file are on disk.
  std::optional<std::filesystem::path> save(const SaveRequest& request = {});

  /// Restores the newest checkpoint that verifies, and says on stderr what it passed over. With no
  /// checkpoint, calls `init_fn`. If all are damaged it throws, rather than start from scratch.
  Resumption restore_or_initialize();

  /// These wait for an asynchronous save, and throw its error.
  void sync();
  /// The folder's latest; but this manager's newest, if it has one and that is another manager's.
  std::optional<std::filesystem::path> latest_checkpoint();
  /// Its own that `max_to_keep` keeps, oldest first.
  std::vector<std::filesystem::path> checkpoints();
  /// Best first.
  std::vector<std::filesystem::path> best_checkpoints();

 private:
  Checkpoint& checkpoint_;
  std::filesystem::path folder_;
  ManagerOptions options_;
  double first_preserved_until_;
  struct SavedStep {
    std::int64_t step;
    std::uint64_t failures_before;  // If the checkpoint has had more since, it was not saved.
  };
  std::optional<SavedStep> last_saved_;
};

struct PruneResult {
  std::vector<std::filesystem::path> kept;  ///< The newest, which stay listed.
  std::vector<std::filesystem::path>
      spared;  ///< The best, the preserved, and any outside the folder.
  std::vector<std::filesystem::path> deleted;
};

/// Deletes all but the newest `keep` of the checkpoints that the state file lists.
/// Throws, and deletes nothing, unless one of those that stay verifies.
PruneResult prune_checkpoints(const std::filesystem::path& folder, std::size_t keep,
                              bool dry_run = false);

}  // namespace tfkeep
