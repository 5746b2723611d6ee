#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

/// These three are TensorFlow's messages of the same names. parse() throws Corrupt.
struct JobDef {
  std::string name;
  std::map<std::int32_t, std::string> tasks;  ///< From index to address; there may be gaps.

  bool operator==(const JobDef&) const = default;
};

struct ClusterDef {
  std::vector<JobDef> jobs;

  [[nodiscard]] std::string serialize() const;
  static ClusterDef parse(std::string_view bytes);
  bool operator==(const ClusterDef&) const = default;
};

struct ServerDef {
  ClusterDef cluster;
  std::string job_name;
  std::int32_t task_index = 0;
  std::string protocol;
  std::int32_t port = 0;

  [[nodiscard]] std::string serialize() const;
  static ServerDef parse(std::string_view bytes);
  bool operator==(const ServerDef&) const = default;
};

/// The processes of a run, by job. An unknown job or index is NotFound.
class ClusterSpec {
 public:
  ClusterSpec() = default;
  explicit ClusterSpec(const ClusterDef& cluster);

  /// Each throws InvalidArgument for a job that is there already, or a negative index.
  ClusterSpec& add_job(std::string name, const std::vector<std::string>& addresses);
  ClusterSpec& add_job(JobDef job);

  [[nodiscard]] bool empty() const noexcept { return jobs_.empty(); }
  [[nodiscard]] bool has_job(std::string_view job) const noexcept;
  /// In the order added.
  [[nodiscard]] std::vector<std::string> jobs() const;
  [[nodiscard]] std::size_t num_tasks(std::string_view job) const { return find(job).tasks.size(); }
  [[nodiscard]] std::vector<std::int32_t> task_indices(std::string_view job) const;
  [[nodiscard]] const std::string& task_address(std::string_view job, std::int32_t index) const;
  /// By index, with nullopt in the gaps.
  [[nodiscard]] std::vector<std::optional<std::string>> job_tasks(std::string_view job) const;

  /// Jobs sorted by name.
  [[nodiscard]] ClusterDef as_cluster_def() const;
  /// As in TF_CONFIG: each job a list, or an object by index if it has gaps.
  [[nodiscard]] std::string to_json() const;

  bool operator==(const ClusterSpec& other) const {
    return as_cluster_def() == other.as_cluster_def();
  }

 private:
  [[nodiscard]] const JobDef& find(std::string_view job) const;

  std::vector<JobDef> jobs_;
};

}  // namespace tfkeep
