#pragma once

#include <tfkeep/checkpoint.h>

#include <functional>
#include <memory>

#include "base/threads/gate.h"
#include "tensor_bundle/objects/save_job.h"

namespace tfkeep {

namespace tensor_bundle {

/// The checkpoint that a restore is about to read.
struct OpenedCheckpoint {
  const TensorSource& source;
  std::optional<ObjectGraph> graph;
};

}  // namespace tensor_bundle

struct Checkpoint::State {
  /// `restored` is null for a save.
  using GatherObjects =
      std::function<std::shared_ptr<Trackable>(const tensor_bundle::OpenedCheckpoint* restored)>;

  State() { tensor_bundle::Freshness::start_sharing(); }
  ~State();

  Gate gate{"the checkpoint"};
  tensor_bundle::SaveProgress progress;
  /// The variable "save_counter". A save stores a copy of progress.counter in its place.
  Tensor restored_counter = Tensor::scalar(std::int64_t{0});
  std::shared_ptr<tensor_bundle::SaveJob> job;
  /// Seen only by an object's own callbacks, and by a child that was forked meanwhile.
  bool is_restoring = false;
  GatherObjects gather;
  Birthplace birthplace;
  std::int64_t restored_at = 0;  ///< On the steady clock.
};

/// One call on a checkpoint or on one of its managers. Other threads wait until it ends. A signal
/// handler on this thread runs only while it waits for a save, and may then make calls of its own.
class Checkpoint::Call {
 public:
  enum class Handlers {
    MayRun,
    Wait,  ///< For a restore: a handler must not save the values that it is about to replace.
  };
  explicit Call(Checkpoint& checkpoint, Handlers handlers = Handlers::MayRun);

  /// For a language whose containers change between calls: each save and restore takes its objects
  /// from a new root, which `gather` makes.
  void gather_with(State::GatherObjects gather);

  /// Waits until no save is running.
  void wait();
  /// The same, and throws the failure of an asynchronous one.
  void sync();
  /// How many of the checkpoint's saves have failed so far.
  [[nodiscard]] std::uint64_t failures() const { return state_.progress.failures; }

  /// For the program's own long code, whose threads and child processes must get their signals.
  void run_with_signals(const std::function<void()>& action) { turn_.signals.letting_in(action); }

  /// Of the values, for a save under `stem`.
  [[nodiscard]] tensor_bundle::Freshness freshness(const Path& stem) const;

  /// Returns the prefix. If an earlier asynchronous save has failed, this one is still made, since
  /// it may be a job's last chance; that failure is thrown afterwards.
  Path save(tensor_bundle::SavePlan plan);
  RestoreReport restore(const TensorSource& source, const CheckpointOptions& options);

 private:
  [[nodiscard]] bool is_saving() const;
  static Gate& gate_of(State& state);
  /// Returns once the job has ended, or if it is asynchronous, once it is named.
  std::shared_ptr<tensor_bundle::SaveJob> run_job(tensor_bundle::SavePlan plan,
                                                  std::optional<Error>& earlier_failure);
  std::shared_ptr<Trackable> root(const tensor_bundle::OpenedCheckpoint* restored);
  void wait_until(const tensor_bundle::SaveJob& job, tensor_bundle::SaveJob::Stage stage);

  Checkpoint& checkpoint_;
  State& state_;
  Handlers handlers_;
  Turn turn_;
};

}  // namespace tfkeep
