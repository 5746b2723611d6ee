#pragma once

#include <tfkeep/cluster.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// For tests: runs one command as every task of a cluster on this machine, each process with its
/// own TF_CONFIG. The addresses are free ports of localhost, on which tfkeep itself starts nothing.
class LocalCluster {
 public:
  /// Task 0 is the chief; the other workers follow, then the parameter servers.
  LocalCluster(const std::vector<std::string>& command, std::size_t num_workers,
               std::size_t num_ps = 0);
  LocalCluster(const LocalCluster&) = delete;
  LocalCluster& operator=(const LocalCluster&) = delete;
  /// Kills the tasks that still run.
  ~LocalCluster();

  [[nodiscard]] const ClusterSpec& spec() const noexcept { return spec_; }

  /// Does nothing to a task that has been waited for.
  void send_signal(std::size_t task, int number);
  /// A task's exit status; minus the signal's number if one killed it.
  int wait(std::size_t task);
  std::vector<int> wait_all();

 private:
  struct Task {
    int process;
    std::optional<int> status;
  };
  void kill_all() noexcept;

  ClusterSpec spec_;
  std::vector<Task> tasks_;
};

}  // namespace tfkeep
