#include <tfkeep/run_config.h>

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "train/json_document.h"

namespace tfkeep {
using namespace train;

namespace {

using OrderedJson = nlohmann::ordered_json;

std::int32_t parse_index(const std::string& digits) {
  std::int32_t index = -1;
  const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), index);
  require(fault == std::errc{} && end == digits.data() + digits.size() && index >= 0,
          quote(digits) + " is not a task's index");
  return index;
}

std::string text_in(const OrderedJson& object, const char* key) {
  if (!object.contains(key) || object[key].is_null()) return {};
  require(object[key].is_string(), fmt::format("\"{}\" must be a string", key));
  return object[key];
}

OrderedJson object_in(const OrderedJson& object, const char* key) {
  if (!object.contains(key) || object[key].is_null()) return OrderedJson::object();
  require(object[key].is_object(), fmt::format("\"{}\" must be an object", key));
  return object[key];
}

ClusterSpec parse_cluster(const OrderedJson& jobs) {
  ClusterSpec cluster;
  for (const auto& [name, tasks] : jobs.items()) {
    JobDef job{name};
    // The items of a list have their indices as keys.
    for (const auto& [index, address] : tasks.items()) {
      require(tasks.is_structured() && address.is_string(),
              "the job " + quote(name) + " must be a list of addresses");
      job.tasks[parse_index(index)] = address;
    }
    cluster.add_job(std::move(job));
  }
  return cluster;
}

void check_and_fill(RunSettings& settings) {
  require(!settings.save_checkpoints_steps || !settings.save_checkpoints_secs,
          "give save_checkpoints_steps or save_checkpoints_secs, not both");
  if (!settings.save_checkpoints_steps && !settings.save_checkpoints_secs)
    settings.save_checkpoints_secs = 600;
  require(settings.save_summary_steps >= 0, "save_summary_steps cannot be negative");
  require(settings.save_checkpoints_steps.value_or(0) >= 0,
          "save_checkpoints_steps cannot be negative");
  require(settings.save_checkpoints_secs.value_or(0) >= 0,
          "save_checkpoints_secs cannot be negative");
  require(settings.keep_checkpoint_max >= 0, "keep_checkpoint_max cannot be negative");
  require(settings.keep_checkpoint_every_n_hours > 0,
          "keep_checkpoint_every_n_hours must be positive");
  require(settings.log_step_count_steps > 0, "log_step_count_steps must be positive");
  require(settings.protocol.value_or("grpc") == "grpc" || settings.protocol == "grpc+verbs",
          "protocol must be grpc or grpc+verbs");
}

std::string from_environment() {
  const char* text = std::getenv("TF_CONFIG");
  return text != nullptr ? text : "";
}

}  // namespace

RunConfig::RunConfig(RunSettings settings) : RunConfig(std::move(settings), from_environment()) {}

RunConfig::RunConfig(RunSettings settings, const std::string& tf_config)
    : settings_(std::move(settings)), tf_config_(tf_config) {
  check_and_fill(settings_);
  if (tf_config.empty()) return;
  try {
    read_tf_config();
  } catch (const Error& error) {
    refuse("TF_CONFIG: " + error.cause());
  }
}

void RunConfig::read_tf_config() {
  const OrderedJson config = parse_document<OrderedJson>(tf_config_, "it");
  require(config.is_object(), "it is not a JSON object");
  if (config.contains("model_dir")) {
    const std::filesystem::path folder = text_in(config, "model_dir");
    require(!folder.empty(), "model_dir is empty");
    require(settings_.model_dir.empty() || settings_.model_dir == folder,
            fmt::format("model_dir is {}, but the program's is {}", folder.native(),
                        settings_.model_dir.native()));
    settings_.model_dir = folder;
  }
  if (config.contains("service")) service_ = object_in(config, "service").dump();
  cluster_ = parse_cluster(object_in(config, "cluster"));

  const OrderedJson task = object_in(config, "task");
  require(cluster_.empty() || (task.contains("type") && task.contains("index")),
          "a cluster needs a task with a type and an index");
  if (task.contains("type")) task_type_ = text_in(task, "type");
  if (task.contains("index"))
    task_id_ =
        parse_index(task["index"].is_string() ? text_in(task, "index") : task["index"].dump());
  check_cluster();

  const bool has_peers =
      !cluster_.empty() && (cluster_.jobs().size() > 1 || tasks_in(task_type_) > 1);
  if (has_peers) master_ = "grpc://" + cluster_.task_address(task_type_, task_id_);
  if (is_evaluator()) {
    evaluation_master_ = text_in(config, "eval_session_master");
  } else if (config.contains("session_master")) {
    master_ = text_in(config, "session_master");
  }
}

void RunConfig::check_cluster() {
  if (cluster_.empty())
    return require(task_type_ == "worker" && task_id_ == 0,
                   "without a cluster, the task must be worker 0");
  require(tasks_in("chief") + tasks_in("master") == 1 &&
              cluster_.has_job("chief") != cluster_.has_job("master"),
          "a cluster needs exactly one chief, or one master");
  if (is_evaluator()) {
    require(!cluster_.has_job("master"), "a cluster with a master has no evaluator");
    cluster_ = {};
  } else {
    (void)cluster_.task_address(task_type_, task_id_);  // Throws if there is no such task.
  }
}

std::size_t RunConfig::tasks_in(const std::string& job) const {
  return cluster_.has_job(job) ? cluster_.num_tasks(job) : 0;
}

bool RunConfig::is_chief() const noexcept {
  return cluster_.empty() ? !is_evaluator() : task_type_ == "chief" || task_type_ == "master";
}

std::size_t RunConfig::num_worker_replicas() const {
  return is_evaluator() ? 0 : tasks_in("worker") + 1;
}

std::size_t RunConfig::num_ps_replicas() const { return tasks_in("ps"); }

std::optional<std::size_t> RunConfig::place_among(const std::vector<std::string>& jobs) const {
  if (cluster_.empty()) return is_evaluator() ? std::nullopt : std::optional<std::size_t>(0);
  std::size_t before = 0;
  for (const std::string& job : jobs) {
    if (job == task_type_) {
      const std::vector<std::int32_t> indices = cluster_.task_indices(job);
      return before +
             static_cast<std::size_t>(std::ranges::find(indices, task_id_) - indices.begin());
    }
    before += tasks_in(job);
  }
  return std::nullopt;
}

std::optional<std::size_t> RunConfig::global_id_in_cluster() const {
  std::vector<std::string> jobs = cluster_.jobs();
  // The chief comes first, the parameter servers last, and the others by name.
  std::ranges::sort(jobs, {}, [](const std::string& job) {
    return std::tuple(job != "chief" && job != "master", job == "ps", job);
  });
  return place_among(jobs);
}

std::optional<std::size_t> RunConfig::worker_index() const {
  return place_among({"chief", "master", "worker"});
}

std::vector<std::string> RunConfig::device_filters() const {
  if (cluster_.empty()) return {};
  if (is_chief()) return {"/job:ps", "/job:" + task_type_};
  if (task_type_ == "worker") return {"/job:ps", fmt::format("/job:worker/task:{}", task_id_)};
  if (task_type_ == "ps") return {"/job:ps", "/job:worker", "/job:chief", "/job:master"};
  return {};
}

ServerDef RunConfig::server_def() const {
  return {cluster_.as_cluster_def(), task_type_, task_id_, settings_.protocol.value_or("grpc")};
}

}  // namespace tfkeep
