#pragma once

#include <tfkeep/checkpoint.h>

#include <atomic>
#include <exception>
#include <optional>
#include <thread>

#include "base/threads/exit.h"
#include "base/threads/gate.h"
#include "tensor_bundle/folder/retention.h"

namespace tfkeep::tensor_bundle {

inline constexpr const char* save_counter_name = "save_counter";
inline constexpr const char* save_counter_key = "save_counter/.ATTRIBUTES/VARIABLE_VALUE";

struct SavePlan {
  /// The prefix, or with `is_numbered` the part before its "-N".
  Path path;
  CheckpointOptions options;
  /// The save counts, and becomes the folder's latest.
  bool is_numbered = false;
  std::optional<std::int64_t> number;
  std::optional<ManagedSave> managed;
  /// Checkpoint::Call sets it for a numbered save.
  std::optional<Freshness> freshness;
};

/// What a checkpoint's jobs tell it.
struct SaveProgress {
  std::atomic<std::int64_t> counter{0};
  std::atomic<std::uint64_t> failures{0};
};

/// One save, on a thread that gets no signals. Even a synchronous save runs so: its caller only
/// waits, holding no lock of a folder, and so a signal handler on that thread can save too.
///
/// The process does not exit before the job ends. A failure that nobody was told of is reported as
/// lost work.
class SaveJob {
 public:
  enum class Stage {
    Started,
    Named,  ///< Its number is reserved and prefix() is known. An asynchronous save() returns now.
    Ended,  ///< It is on disk and on record in the folder, or it has failed.
  };

  /// `progress` must outlive the job's end.
  SaveJob(SavePlan plan, NamedVariables values, SaveProgress& progress);
  SaveJob(const SaveJob&) = delete;
  SaveJob& operator=(const SaveJob&) = delete;
  ~SaveJob();

  /// Any thread may wait, and a signal handler that has interrupted its wait.
  void wait_until(Stage stage) const noexcept;
  [[nodiscard]] bool has_ended() const noexcept { return stage_ == Stage::Ended; }
  /// Once it has ended: throws its failure, unless that has been thrown already.
  void throw_failure();

  /// Once it is named. Empty if it failed before.
  [[nodiscard]] const Path& prefix() const noexcept { return prefix_; }
  [[nodiscard]] bool is_asynchronous() const noexcept { return plan_.options.async; }
  [[nodiscard]] bool is_inherited() const noexcept { return birthplace_.is_inherited(); }
  /// What the jobs of this thread report to, if it is a job's thread.
  static const SaveProgress* progress_of_this_thread() noexcept;

 private:
  void run(const std::atomic<bool>* callers_interrupt) noexcept;
  void write(const std::atomic<bool>* callers_interrupt);
  void reach(Stage stage) noexcept;
  void wait_and_report() noexcept;

  const SavePlan plan_;
  NamedVariables values_;
  SaveProgress& progress_;
  Birthplace birthplace_;
  std::atomic<Stage> stage_{Stage::Started};
  Path prefix_;
  std::exception_ptr failure_;
  std::atomic<bool> is_failure_known_{false};
  std::thread thread_;
  std::optional<ExitDuty> finish_at_exit_;
};

}  // namespace tfkeep::tensor_bundle
