#pragma once

#include <tfkeep/error.h>

#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/threads/exit.h"
#include "base/threads/gate.h"
#include "storage/paths.h"

namespace tfkeep::storage {

/// Holds an output from its first byte to its publication, for a writer that threads may share.
/// Destroying an unfinished `Output` must remove what it wrote; that happens at a failure, so that
/// nothing with a hole is ever published, and at the latest when the process exits. A forked child
/// can neither add to the output nor remove it.
template <class Output>
class UnfinishedOutput {
 public:
  /// `writer` names the owner in errors. The output is made from the anchored path and `options`.
  template <class Options>
  UnfinishedOutput(const char* writer, const Path& path, Options options)
      : writer_(writer),
        gate_(writer),
        path_(anchored(path)),
        output_(std::make_unique<Output>(path_, std::move(options))) {}
  UnfinishedOutput(const UnfinishedOutput&) = delete;
  UnfinishedOutput& operator=(const UnfinishedOutput&) = delete;
  ~UnfinishedOutput() {
    if (birthplace_.is_inherited()) leave_to_parent(std::move(output_));
  }

  /// Calls action(output). Throws the first failure again, and InvalidArgument after finish().
  template <class Action>
  void add(Action action) {
    const std::unique_lock lock = enter();
    if (!output_) refuse(" is closed");
    attempt(action);
  }

  /// Calls action(output) and lets the output go. A later call succeeds or fails as this one did.
  template <class Action>
  void finish(Action action) {
    const std::unique_lock lock = enter();
    if (output_) attempt(action);
    output_.reset();
  }

  /// Removes the output, unless it is finished. Returns whether there was one.
  bool abandon() {
    if (birthplace_.is_inherited()) return false;
    const std::lock_guard lock(gate_);
    if (!output_) return false;
    output_.reset();
    failure_ = std::make_exception_ptr(refusal(" is closed, and its output was abandoned"));
    return true;
  }

 private:
  std::unique_lock<Gate> enter() {
    if (birthplace_.is_inherited())
      refuse(" belongs to the parent of this process", "give each process a writer of its own");
    std::unique_lock lock(gate_);
    if (failure_) std::rethrow_exception(failure_);
    return lock;
  }

  template <class Action>
  void attempt(Action& action) {
    try {
      action(*output_);
    } catch (...) {
      failure_ = std::current_exception();
      output_.reset();
      throw;
    }
  }

  [[nodiscard]] Error refusal(const char* state, const char* remedy = "") const {
    return {ErrorCode::InvalidArgument, Location{path_}, std::string(writer_) + state, remedy};
  }
  [[noreturn]] void refuse(const char* state, const char* remedy = "") const {
    throw refusal(state, remedy);
  }

  void remove_at_exit() noexcept {
    // The gate stays shut, since a thread that still runs must not meet an error now.
    if (!gate_.try_enter() || !output_) return;
    output_.reset();
    report_unfinished(path_);
  }

  const char* writer_;
  Gate gate_;
  Birthplace birthplace_;
  Path path_;
  std::unique_ptr<Output> output_;
  std::exception_ptr failure_;
  ExitDuty duty_{[this] { remove_at_exit(); }};
};

}  // namespace tfkeep::storage
