#pragma once

// What every SummaryWriter assumes on the calling thread. Scopes nest, and the innermost wins.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tfkeep {

/// The step of calls that give none. Nothing advances it.
std::optional<std::int64_t> default_step() noexcept;
void set_default_step(std::optional<std::int64_t> step) noexcept;

/// Sets default_step() for a scope.
class StepScope {
 public:
  explicit StepScope(std::int64_t step) noexcept : outer_(default_step()) {
    set_default_step(step);
  }
  StepScope(const StepScope&) = delete;
  StepScope& operator=(const StepScope&) = delete;
  ~StepScope() { set_default_step(outer_); }

 private:
  std::optional<std::int64_t> outer_;
};

/// Puts "name/" before the tags of add_ calls, after the names of the scopes around it.
class NameScope {
 public:
  explicit NameScope(std::string_view name);
  NameScope(const NameScope&) = delete;
  NameScope& operator=(const NameScope&) = delete;
  ~NameScope();

 private:
  std::string_view outer_;
  std::string prefix_;
};

/// While the condition is false, calls that take a Moment do nothing, and cost next to nothing.
class RecordIf {
 public:
  explicit RecordIf(bool condition) : RecordIf([condition] { return condition; }) {}
  /// Asks `condition` at every call.
  template <class Condition>
    requires std::is_invocable_r_v<bool, Condition&>
  explicit RecordIf(Condition condition) : condition_(std::move(condition)), outer_(enter()) {}
  RecordIf(const RecordIf&) = delete;
  RecordIf& operator=(const RecordIf&) = delete;
  ~RecordIf();

 private:
  const std::function<bool()>* enter() noexcept;

  std::function<bool()> condition_;
  const std::function<bool()>* outer_;
};

/// The innermost RecordIf's condition, or true: a way to skip computing what would not be logged.
bool should_record();

}  // namespace tfkeep
