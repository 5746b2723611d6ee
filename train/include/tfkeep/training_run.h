#pragma once

#include <tfkeep/checkpoint.h>
#include <tfkeep/run_config.h>
#include <tfkeep/summary_writer.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

namespace tfkeep {

struct TrainingOptions {
  /// Each worker writes its own parts of the partitioned variables, and the chief all else; see
  /// save_together(). It needs `save_checkpoints_steps`. Otherwise only the chief saves.
  bool shard_per_worker = false;
  std::chrono::duration<double> worker_timeout{600};
  /// Workers that save together must stop at one step. Called by each at every step with whether it
  /// has had SIGTERM, this should return whether any has. Without it they run on to the next save.
  std::function<bool(bool)> any_worker_stops;
  CheckpointOptions checkpoint;
};

/// Makes a training loop obey a RunConfig. One at a time in a process.
///
///     TrainingRun run(config, checkpoint);
///     while (run.next(10'000)) {
///       const float loss = train_on_batch(run.step());
///       if (SummaryWriter* log = run.summaries()) log->add_scalar("loss", loss, run.step());
///     }
class TrainingRun {
 public:
  /// Adds "global_step" to `checkpoint`, which must outlive the run, and restores the newest
  /// checkpoint in the model folder that verifies. Catches SIGTERM while it lives.
  TrainingRun(const RunConfig& config, Checkpoint& checkpoint, TrainingOptions options = {});
  TrainingRun(const TrainingRun&) = delete;
  TrainingRun& operator=(const TrainingRun&) = delete;
  /// Does not save: a loop left by an exception may have stopped in the middle of a step.
  ~TrainingRun();

  /// Counts the step that has just ended, if any, and saves and logs what is due. Returns false,
  /// after finish(), once `total_steps` have been taken or SIGTERM has come.
  bool next(std::int64_t total_steps);
  /// For a loop that is left early: counts the step that has just ended, saves and flushes.
  void finish();

  /// How many steps have ended, in this process and those before it.
  [[nodiscard]] std::int64_t step() const noexcept;
  /// The log, if this is the chief and the step is one to summarise; otherwise null.
  [[nodiscard]] SummaryWriter* summaries() const noexcept;
  /// The log at any step, or null if this is not the chief.
  [[nodiscard]] SummaryWriter* writer() const noexcept;
  [[nodiscard]] bool was_terminated() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tfkeep
