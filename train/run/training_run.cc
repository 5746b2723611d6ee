#include <tfkeep/training_run.h>

#include <fmt/core.h>
#include <tfkeep/checkpoint_manager.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <utility>

#include "base/require.h"
#include "storage/paths.h"

namespace tfkeep {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* checkpoint_name = "model.ckpt";

std::atomic<bool> got_sigterm{false};
std::atomic<pid_t> training_process{0};
struct sigaction earlier_action{};

void catch_sigterm(int number) {
  if (getpid() == training_process) {
    got_sigterm = true;
    return;
  }
  // A forked worker, which never looks at the flag.
  sigaction(number, &earlier_action, nullptr);
  raise(number);
}

class SigtermCatcher {
 public:
  SigtermCatcher() {
    got_sigterm = false;
    training_process = getpid();
    struct sigaction action{};
    action.sa_handler = catch_sigterm;
    action.sa_flags = SA_RESTART;
    sigaction(SIGTERM, &action, &earlier_action);
  }
  SigtermCatcher(const SigtermCatcher&) = delete;
  SigtermCatcher& operator=(const SigtermCatcher&) = delete;
  ~SigtermCatcher() { sigaction(SIGTERM, &earlier_action, nullptr); }
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

TrainingOptions checked(const RunConfig& config, TrainingOptions options) {
  if (config.settings().model_dir.empty())
    refuse("a run needs a model_dir", "set it in RunSettings or in TF_CONFIG");
  if (options.shard_per_worker && config.worker_index() && config.num_worker_replicas() > 1) {
    if (!config.settings().save_checkpoints_steps)
      refuse("workers that save together would not agree on a time", "set save_checkpoints_steps");
    options.checkpoint.worker =
        Worker{*config.worker_index(), config.num_worker_replicas(), options.worker_timeout};
  }
  return options;
}

ManagerOptions manager_options(const RunSettings& settings, const CheckpointOptions& checkpoint) {
  ManagerOptions options;
  options.max_to_keep = settings.keep_checkpoint_max;
  if (settings.keep_checkpoint_max == 0) options.max_to_keep.reset();
  options.keep_checkpoint_every_n_hours = settings.keep_checkpoint_every_n_hours;
  options.checkpoint_name = checkpoint_name;
  options.checkpoint = checkpoint;
  return options;
}

}  // namespace

class TrainingRun::Impl {
 public:
  Impl(const RunConfig& config, Checkpoint& checkpoint, TrainingOptions options)
      : settings(config.settings()),
        options_(checked(config, std::move(options))),
        is_chief_(config.is_chief()),
        checkpoint_(checkpoint),
        manager_(checkpoint, settings.model_dir, manager_options(settings, options_.checkpoint)) {
    settings.model_dir = storage::anchored(settings.model_dir);
    checkpoint.add("global_step", counter_);
    if (manager_.restore_or_initialize().prefix) saved_step_ = step();
    rate_step_ = step();
    if (!is_chief_) return;
    SummaryWriterOptions logging;
    // What an earlier process logged after its last save is about to happen again.
    logging.resume_step = step();
    writer.emplace(as_named(settings.model_dir), logging);
  }

  [[nodiscard]] std::int64_t step() const noexcept { return step_; }

  bool next(std::int64_t total_steps) {
    training_process = getpid();
    const bool stepped = end_step();
    const std::int64_t interval = settings.save_checkpoints_steps.value_or(0);
    const double seconds = settings.save_checkpoints_secs.value_or(0);
    const bool due = stepped && ((interval > 0 && step() % interval == 0) ||
                                 (seconds > 0 && seconds_since(saved_at_) >= seconds));
    // Workers that save together must stop together: by agreement, or else at their next save.
    terminated = options_.any_worker_stops ? options_.any_worker_stops(got_sigterm)
                                           : got_sigterm && (due || !options_.checkpoint.worker);
    if (terminated || step() >= total_steps) {
      finish();
      return false;
    }
    if (due) save();
    in_step_ = true;
    return true;
  }

  void finish() {
    end_step();
    if (saved_step_ != step()) save();
    checkpoint_.sync();
    if (writer) writer->flush();
  }

  RunSettings settings;
  std::optional<SummaryWriter> writer;
  bool terminated = false;

 private:
  bool end_step() {
    if (!std::exchange(in_step_, false)) return false;
    if (writer && step() % settings.log_step_count_steps == 0 && step() > rate_step_) {
      writer->add_scalar("global_step/sec",
                         static_cast<double>(step() + 1 - rate_step_) / seconds_since(rate_start_),
                         step());
      rate_step_ = step() + 1;
      rate_start_ = Clock::now();
    }
    ++step_;
    return true;
  }

  void save() {
    if (is_chief_) {
      writer->flush();  // A resumed run will not log these steps again.
      manager_.save({.checkpoint_number = step()});
    } else if (options_.checkpoint.worker) {
      checkpoint_.write(settings.model_dir / fmt::format("{}-{}", checkpoint_name, step()),
                        options_.checkpoint);
    }
    saved_step_ = step();
    saved_at_ = Clock::now();
  }

  SigtermCatcher catcher_;
  TrainingOptions options_;
  bool is_chief_;
  Checkpoint& checkpoint_;
  CheckpointManager manager_;
  // Shared with the checkpoint, which may outlive the run.
  Tensor counter_ = Tensor::scalar(std::int64_t{0});
  std::int64_t& step_ = counter_.mutable_values<std::int64_t>()[0];
  bool in_step_ = false;
  std::optional<std::int64_t> saved_step_;
  Clock::time_point saved_at_ = Clock::now();
  std::int64_t rate_step_ = 0;
  Clock::time_point rate_start_ = Clock::now();
};

TrainingRun::TrainingRun(const RunConfig& config, Checkpoint& checkpoint, TrainingOptions options)
    : impl_(std::make_unique<Impl>(config, checkpoint, std::move(options))) {}

TrainingRun::~TrainingRun() = default;

bool TrainingRun::next(std::int64_t total_steps) { return impl_->next(total_steps); }

void TrainingRun::finish() { impl_->finish(); }

std::int64_t TrainingRun::step() const noexcept { return impl_->step(); }

SummaryWriter* TrainingRun::writer() const noexcept {
  return impl_->writer ? &*impl_->writer : nullptr;
}

SummaryWriter* TrainingRun::summaries() const noexcept {
  const std::int64_t interval = impl_->settings.save_summary_steps;
  return interval > 0 && step() % interval == 0 ? writer() : nullptr;
}

bool TrainingRun::was_terminated() const noexcept { return impl_->terminated; }

}  // namespace tfkeep
