#pragma once

#include <tfkeep/cluster.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// What a program chooses about its run. The defaults are those of `tf.estimator.RunConfig`.
struct RunSettings {
  /// May come from TF_CONFIG instead; if both give it, they must agree.
  std::filesystem::path model_dir;
  std::optional<std::int64_t> tf_random_seed;
  /// 0 logs no summaries.
  std::int64_t save_summary_steps = 100;
  /// At most one of these two. With neither, every 600 seconds; 0 saves only at the end.
  std::optional<std::int64_t> save_checkpoints_steps;
  std::optional<double> save_checkpoints_secs;
  /// 0 keeps all.
  std::int64_t keep_checkpoint_max = 5;
  double keep_checkpoint_every_n_hours = 10000;
  std::int64_t log_step_count_steps = 100;
  /// "grpc" or "grpc+verbs", for server_def(); tfkeep itself starts no server.
  std::optional<std::string> protocol;
};

/// A run's settings, checked, and this process's place in its cluster.
class RunConfig {
 public:
  /// Reads the environment variable TF_CONFIG, if it is set. Throws InvalidArgument, naming the
  /// field, for a bad setting or cluster.
  explicit RunConfig(RunSettings settings = {});
  /// The same with that JSON given; empty means no cluster.
  RunConfig(RunSettings settings, const std::string& tf_config);

  /// With the defaults, and TF_CONFIG's `model_dir`, filled in.
  [[nodiscard]] const RunSettings& settings() const noexcept { return settings_; }
  /// The same task under other settings.
  [[nodiscard]] RunConfig replace(RunSettings settings) const {
    return {std::move(settings), tf_config_};
  }

  /// Empty for an evaluator, which is no member.
  [[nodiscard]] const ClusterSpec& cluster_spec() const noexcept { return cluster_; }
  [[nodiscard]] const std::string& task_type() const noexcept { return task_type_; }
  [[nodiscard]] std::int32_t task_id() const noexcept { return task_id_; }
  [[nodiscard]] bool is_chief() const noexcept;
  /// The workers and the chief.
  [[nodiscard]] std::size_t num_worker_replicas() const;
  [[nodiscard]] std::size_t num_ps_replicas() const;
  /// The chief is 0; then come the other jobs by name, with "ps" last. None for an evaluator.
  [[nodiscard]] std::optional<std::size_t> global_id_in_cluster() const;
  /// The same among the chief and the workers only.
  [[nodiscard]] std::optional<std::size_t> worker_index() const;

  [[nodiscard]] const std::string& master() const noexcept { return master_; }
  [[nodiscard]] const std::string& evaluation_master() const noexcept { return evaluation_master_; }
  /// TF_CONFIG's "service", as JSON; empty if it has none.
  [[nodiscard]] const std::string& service() const noexcept { return service_; }
  /// The devices that TensorFlow lets this kind of task see by default.
  [[nodiscard]] std::vector<std::string> device_filters() const;
  [[nodiscard]] ServerDef server_def() const;

 private:
  void read_tf_config();
  void check_cluster();
  [[nodiscard]] bool is_evaluator() const noexcept { return task_type_ == "evaluator"; }
  [[nodiscard]] std::size_t tasks_in(const std::string& job) const;
  [[nodiscard]] std::optional<std::size_t> place_among(const std::vector<std::string>& jobs) const;

  RunSettings settings_;
  std::string tf_config_;
  ClusterSpec cluster_;
  std::string task_type_ = "worker";
  std::int32_t task_id_ = 0;
  std::string master_;
  std::string evaluation_master_;
  std::string service_;
};

}  // namespace tfkeep
