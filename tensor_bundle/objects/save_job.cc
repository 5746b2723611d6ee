#include "tensor_bundle/objects/save_job.h"

#include <tfkeep/runtime.h>

#include <utility>

#include "base/paths.h"
#include "base/threads/interrupt.h"

namespace tfkeep::tensor_bundle {
namespace {

constinit thread_local const SaveProgress* served_progress = nullptr;

}  // namespace

SaveJob::SaveJob(SavePlan plan, NamedVariables values, SaveProgress& progress)
    : plan_(std::move(plan)), values_(std::move(values)), progress_(progress) {
  const HeldSignals held;  // The new thread inherits this.
  thread_ = std::thread([this, interrupt = interrupt_flag()] { run(interrupt); });
  finish_at_exit_.emplace([this] { wait_and_report(); });
}

SaveJob::~SaveJob() {
  finish_at_exit_.reset();
  wait_and_report();
  if (served_progress == &progress_) {
    thread_.detach();  // A write callback has called exit(), and a thread cannot join itself.
  } else {
    thread_.join();
  }
}

const SaveProgress* SaveJob::progress_of_this_thread() noexcept { return served_progress; }

void SaveJob::run(const std::atomic<bool>* callers_interrupt) noexcept {
  served_progress = &progress_;
  const std::int64_t counter = progress_.counter;
  try {
    write(callers_interrupt);
  } catch (...) {
    failure_ = std::current_exception();
    ++progress_.failures;
    // An asynchronous save has given its number out by now.
    if (!is_asynchronous()) progress_.counter = counter;
  }
  values_.clear();
  reach(Stage::Ended);
}

void SaveJob::write(const std::atomic<bool>* callers_interrupt) {
  std::optional<InterruptScope> with_caller;
  if (callers_interrupt != nullptr) with_caller.emplace(*callers_interrupt);

  std::optional<Reservation> reservation;
  if (plan_.is_numbered) {
    reservation.emplace(plan_.path, plan_.number, progress_.counter);
    progress_.counter = plan_.number ? progress_.counter + 1 : reservation->number();
  }
  prefix_ = reservation ? reservation->prefix() : plan_.path;
  values_.insert_or_assign(save_counter_key, Tensor::scalar(progress_.counter.load()));
  if (is_asynchronous()) with_caller.reset();
  reach(Stage::Named);

  const CheckpointOptions& options = plan_.options;
  save_together(prefix_, std::exchange(values_, {}), options.worker.value_or(Worker{}),
                options.save);
  with_caller.reset();  // A checkpoint that is on disk must get on record.
  if (reservation) record_save(*reservation, plan_.freshness.value(), plan_.managed);
  reservation.reset();
  if (!is_asynchronous()) return;
  for (const auto& callback : options.write_callbacks) callback(as_named(prefix_));
}

void SaveJob::reach(Stage stage) noexcept {
  stage_ = stage;
  stage_.notify_all();
}

void SaveJob::wait_until(Stage stage) const noexcept {
  for (Stage now = stage_; now < stage; now = stage_) stage_.wait(now);
}

void SaveJob::throw_failure() {
  if (failure_ && !is_failure_known_.exchange(true)) std::rethrow_exception(failure_);
}

void SaveJob::wait_and_report() noexcept {
  if (served_progress == &progress_) return;  // A write callback has called exit().
  wait_until(Stage::Ended);
  try {
    throw_failure();
  } catch (const std::exception& error) {
    report_loss("the last checkpoint was not saved", error);
  } catch (...) {
    report_loss("a write callback failed", std::exception());
  }
}

}  // namespace tfkeep::tensor_bundle
