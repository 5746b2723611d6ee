#pragma once

#include <tfkeep/event_log.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace tfkeep {

/// Follows log folders as their files grow and new ones appear. Threads may share it, and
/// each value goes to one of them.
class LogFollower {
 public:
  using Visitor = std::function<void(const std::string& run, const LogValue& value)>;

  explicit LogFollower(const std::vector<std::filesystem::path>& paths, LogFilter filter = {});
  LogFollower(LogFollower&&) noexcept;
  LogFollower& operator=(LogFollower&&) noexcept;
  ~LogFollower();

  /// Passes the values that are new since the last call, as an EventLog of just those would, and
  /// without waiting: an unfinished record is left for a later call. A file that was replaced is
  /// read from its start. Returns notes for the user, on that and on restarts. Throws NotFound for
  /// a path that is missing at the first call, and Corrupt for damage, after which the next call
  /// goes on with the other files.
  std::vector<std::string> poll(const Visitor& visit);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tfkeep
