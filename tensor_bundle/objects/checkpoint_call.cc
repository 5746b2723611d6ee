#include "tensor_bundle/objects/checkpoint_call.h"

#include <fmt/core.h>
#include <tfkeep/trace.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/require.h"
#include "base/tensor/tensor_stream.h"
#include "base/threads/parallel.h"
#include "storage/paths.h"
#include "tensor_bundle/objects/tracked_objects.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

using Stage = SaveJob::Stage;

/// Gives each variable but the `snapshots` memory of its own, copying on all cores.
void detach(NamedVariables& variables, const std::set<std::string_view>& snapshots) {
  const TraceSpan span("tfkeep snapshot");
  const auto padded_size = [](const Tensor& tensor) {
    constexpr std::size_t cache_line = 64;
    return (tensor.byte_count() + cache_line - 1) / cache_line * cache_line;
  };
  std::vector<Variable*> shared;
  std::size_t size = 0;
  for (auto& [key, variable] : variables) {
    if (snapshots.contains(key)) continue;
    shared.push_back(&variable);
    for (const Variable::Part& part : variable.parts()) size += padded_size(part.tensor);
  }

  // One block, so that small tensors get huge pages too.
  const auto memory = std::make_shared<Buffer>(size);
  std::byte* next = memory->data();
  const auto room_for = [&](const Tensor& tensor) {
    if (tensor.holds_strings()) return Tensor::uninitialized(tensor.dtype(), tensor.shape());
    const MutableBytes room(std::exchange(next, next + padded_size(tensor)), tensor.byte_count());
    return Tensor::view_of_bytes(tensor.dtype(), tensor.shape(), room, memory);
  };
  // A step spans several huge pages, since threads that fault in the same one each clear it.
  constexpr std::size_t step_bytes = std::size_t{8} << 20;
  struct Copy {
    Tensor from;
    Tensor to;
    std::size_t first;
    std::size_t count;
  };
  std::vector<std::vector<Copy>> steps(size / step_bytes + 1);
  for (Variable* variable : shared) {
    std::vector<Variable::Part> parts = variable->parts();
    for (Variable::Part& part : parts) {
      const auto start = static_cast<std::size_t>(next - memory->data());
      const Tensor from = std::exchange(part.tensor, room_for(part.tensor));
      const std::size_t width = dtype_size(from.dtype());
      for (std::size_t first = 0; first < from.element_count();) {
        const std::size_t at = start + first * width;
        std::size_t count = from.element_count() - first;
        if (width != 0) count = std::min(count, (step_bytes - at % step_bytes) / width);
        steps[at / step_bytes].push_back({from, part.tensor, first, count});
        first += count;
      }
    }
    *variable = Variable(variable->shape(), std::move(parts));
  }
  parallel_for(steps.size(), thread_count(), [&](std::size_t index, std::size_t) {
    for (const Copy& copy : steps[index])
      copy_elements(copy.from, copy.first, copy.to, copy.first, copy.count);
  });
}

/// Set while it lives.
class Flag {
 public:
  explicit Flag(bool& flag) : flag_(flag) { flag_ = true; }
  Flag(const Flag&) = delete;
  Flag& operator=(const Flag&) = delete;
  ~Flag() { flag_ = false; }

 private:
  bool& flag_;
};

/// Keeps other threads from stepping the optimizers among some objects.
class PausedOptimizers {
 public:
  explicit PausedOptimizers(const Trackable::Tree& objects) {
    // In the order of their addresses, so that two checkpoints cannot wait for each other.
    for (Gate* gate : objects.gates()) {
      const Gate::Entry entry = gate->enter();
      if (entry == Gate::Entry::Abandoned) gate->refuse(entry);
      if (entry == Gate::Entry::Taken) held_.emplace_back(*gate, std::adopt_lock);
    }
  }
  PausedOptimizers(const PausedOptimizers&) = delete;
  PausedOptimizers& operator=(const PausedOptimizers&) = delete;
  ~PausedOptimizers() { make_handlers_wait({}); }

  /// This thread's signal handlers get in, but call `wait` first.
  void make_handlers_wait(const std::function<void()>& wait) const {
    for (const auto& lock : held_) lock.mutex()->before_nested_turn = wait;
  }

 private:
  std::vector<std::unique_lock<Gate>> held_;
};

}  // namespace

Checkpoint::State::~State() {
  if (!job) return;
  if (job->is_inherited()) {
    leave_to_parent(std::move(job));
  } else if (SaveJob::progress_of_this_thread() != &progress) {
    job->wait_until(Stage::Ended);  // A call that a handler left through exit() may share the job.
  }
}

Checkpoint::Call::Call(Checkpoint& checkpoint, Handlers handlers)
    : checkpoint_(checkpoint),
      state_(*checkpoint.state_),
      handlers_(handlers),
      turn_(gate_of(state_)) {
  turn_.signals.let_in_unhandled();
  if (state_.job && state_.job->is_inherited()) leave_to_parent(std::move(state_.job));
}

Gate& Checkpoint::Call::gate_of(State& state) {
  if (SaveJob::progress_of_this_thread() == &state.progress) {
    refuse("a checkpoint's own save cannot call it or its manager, which would wait for itself",
           "in the callback, use only the prefix that it is given");
  }
  state.gate.open_if_stuck();
  return state.gate;
}

void Checkpoint::Call::gather_with(State::GatherObjects gather) {
  state_.gather = std::move(gather);
}

std::shared_ptr<Trackable> Checkpoint::Call::root(const OpenedCheckpoint* restored) {
  if (!state_.gather) return {std::shared_ptr<void>(), &checkpoint_};  // It owns nothing.
  std::shared_ptr<Trackable> root = state_.gather(restored);
  root->add(save_counter_name, state_.restored_counter);
  return root;
}

void Checkpoint::Call::wait_until(const SaveJob& job, Stage stage) {
  if (handlers_ == Handlers::Wait) return job.wait_until(stage);
  run_with_signals([&] { job.wait_until(stage); });
}

void Checkpoint::Call::wait() {
  // A handler that runs meanwhile may replace the job with another, hence the copy and the loop.
  while (is_saving()) wait_until(*std::shared_ptr(state_.job), Stage::Ended);
}

void Checkpoint::Call::sync() {
  wait();
  const std::shared_ptr<SaveJob> job = std::move(state_.job);
  // A synchronous save's failure is for the call that started it.
  if (job && job->is_asynchronous()) job->throw_failure();
}

bool Checkpoint::Call::is_saving() const { return state_.job && !state_.job->has_ended(); }

Freshness Checkpoint::Call::freshness(const Path& stem) const {
  if (!state_.birthplace.is_inherited()) return {stem, std::nullopt};
  return {stem, std::max(Birthplace::fork_time(), state_.restored_at)};
}

Path Checkpoint::Call::save(SavePlan plan) {
  if (state_.is_restoring) {
    throw Error(ErrorCode::InvalidArgument, Location{plan.path},
                "a restore is under way, so the values are a mixture of old and new",
                "save once it has returned");
  }
  plan.path = storage::anchored(plan.path);
  // A forked child often leaves through _exit(), which waits for nothing.
  if (state_.birthplace.is_inherited()) plan.options.async = false;
  const CheckpointOptions options = plan.options;

  std::optional<Error> earlier_failure;
  const std::shared_ptr<SaveJob> job = run_job(std::move(plan), earlier_failure);
  if (!options.async || job->prefix().empty()) job->throw_failure();
  const Path prefix = as_named(job->prefix());
  if (!options.async) {
    for (const auto& callback : options.write_callbacks)
      run_with_signals([&] { callback(prefix); });
  }
  if (!earlier_failure) return prefix;
  throw Error(earlier_failure->code(), Location{earlier_failure->path(), earlier_failure->offset()},
              fmt::format("{} (that was the save before {}, which went ahead)",
                          earlier_failure->cause(), prefix.native()),
              earlier_failure->remedy());
}

std::shared_ptr<SaveJob> Checkpoint::Call::run_job(SavePlan plan,
                                                   std::optional<Error>& earlier_failure) {
  const bool is_asynchronous = plan.options.async;
  wait();  // First, so that there is only one snapshot at a time.
  const std::int64_t restored_at = state_.restored_at;
  const std::shared_ptr<Trackable> objects_root = root(/*restored=*/nullptr);
  const Trackable::Tree objects(*objects_root);
  // Before the pause, since serializing may need a lock that a stepping thread holds.
  NamedVariables values = objects.values();
  // In Python, a signal handler may have saved meanwhile, or restored some of these values.
  wait();
  if (state_.restored_at != restored_at) return run_job(std::move(plan), earlier_failure);
  const PausedOptimizers paused(objects);
  objects.fetch_mirrors();
  if (is_asynchronous) detach(values, objects.snapshots());

  if (plan.is_numbered) {
    if (plan.freshness.emplace(freshness(plan.path)).is_outdated()) throw OutdatedCopy(plan.path);
    plan.freshness->announce();
  }
  try {
    sync();
  } catch (const Error& error) {
    earlier_failure = error;
  }
  const auto job = state_.job =
      std::make_shared<SaveJob>(std::move(plan), std::move(values), state_.progress);
  if (!is_asynchronous) paused.make_handlers_wait([job] { job->wait_until(Stage::Ended); });
  wait_until(*job, is_asynchronous ? Stage::Named : Stage::Ended);
  if (!is_asynchronous && state_.job == job) state_.job = nullptr;  // Frees its thread.
  return job;
}

RestoreReport Checkpoint::Call::restore(const TensorSource& source,
                                        const CheckpointOptions& options) {
  const OpenedCheckpoint opened{source, ObjectGraph::of(source)};
  const std::shared_ptr<Trackable> objects_root = root(&opened);
  const Trackable::Tree objects(*objects_root);
  std::int64_t& counter = state_.restored_counter.mutable_values<std::int64_t>()[0];
  counter = state_.progress.counter;
  const Flag restoring(state_.is_restoring);
  std::optional<PausedOptimizers> paused(std::in_place, objects);
  RestoreReport report =
      objects.restore(source, opened.graph, options, /*after_variables=*/[&] { paused.reset(); });
  state_.progress.counter = counter;
  state_.restored_at = nanoseconds_now<std::chrono::steady_clock>();
  return report;
}

}  // namespace tfkeep
