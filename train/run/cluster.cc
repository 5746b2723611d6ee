#include <tfkeep/cluster.h>

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep {
namespace {

// The fields of TensorFlow's messages, by number:
//
//   ClusterDef  1 jobs
//   JobDef      1 name, 2 tasks (each with 1 index, 2 address)
//   ServerDef   1 cluster, 2 job_name, 3 task_index, 5 protocol, 6 port

/// Every value of one field, which is an std::int32_t, or an std::string for text and messages.
template <class Value>
std::vector<Value> field_values(std::string_view bytes, std::uint32_t field) {
  using enum protozero::pbf_wire_type;
  std::vector<Value> values;
  try {
    protozero::pbf_reader message(bytes.data(), bytes.size());
    if constexpr (std::is_integral_v<Value>) {
      while (message.next(field, varint)) values.push_back(message.get_int32());
    } else {
      while (message.next(field, length_delimited)) values.push_back(message.get_string());
    }
  } catch (const protozero::exception&) {
    throw Error(ErrorCode::Corrupt, "the definition of the cluster cannot be parsed");
  }
  return values;
}

/// As in protobuf, the last value wins.
template <class Value>
Value field_value(std::string_view bytes, std::uint32_t field) {
  const std::vector<Value> values = field_values<Value>(bytes, field);
  return values.empty() ? Value() : values.back();
}

}  // namespace

std::string ClusterDef::serialize() const {
  std::string bytes;
  protozero::pbf_writer cluster(bytes);
  for (const JobDef& job : jobs) {
    protozero::pbf_writer message(cluster, 1);
    message.add_string(1, job.name);
    for (const auto& [index, address] : job.tasks) {
      protozero::pbf_writer task(message, 2);
      task.add_int32(1, index);
      task.add_string(2, address);
    }
  }
  return bytes;
}

ClusterDef ClusterDef::parse(std::string_view bytes) {
  ClusterDef cluster;
  for (const std::string& message : field_values<std::string>(bytes, 1)) {
    JobDef& job = cluster.jobs.emplace_back(JobDef{field_value<std::string>(message, 1)});
    for (const std::string& task : field_values<std::string>(message, 2))
      job.tasks[field_value<std::int32_t>(task, 1)] = field_value<std::string>(task, 2);
  }
  return cluster;
}

std::string ServerDef::serialize() const {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  message.add_message(1, cluster.serialize());
  message.add_string(2, job_name);
  message.add_int32(3, task_index);
  message.add_string(5, protocol);
  message.add_int32(6, port);
  return bytes;
}

ServerDef ServerDef::parse(std::string_view bytes) {
  return {.cluster = ClusterDef::parse(field_value<std::string>(bytes, 1)),
          .job_name = field_value<std::string>(bytes, 2),
          .task_index = field_value<std::int32_t>(bytes, 3),
          .protocol = field_value<std::string>(bytes, 5),
          .port = field_value<std::int32_t>(bytes, 6)};
}

ClusterSpec::ClusterSpec(const ClusterDef& cluster) {
  for (const JobDef& job : cluster.jobs) add_job(job);
}

ClusterSpec& ClusterSpec::add_job(std::string name, const std::vector<std::string>& addresses) {
  JobDef job{std::move(name)};
  for (const std::string& address : addresses) job.tasks.emplace(job.tasks.size(), address);
  return add_job(std::move(job));
}

ClusterSpec& ClusterSpec::add_job(JobDef job) {
  if (has_job(job.name)) refuse("the cluster has the job " + quote(job.name) + " twice");
  if (!job.tasks.empty() && job.tasks.begin()->first < 0)
    refuse("the job " + quote(job.name) + " has a negative task index");
  jobs_.push_back(std::move(job));
  return *this;
}

bool ClusterSpec::has_job(std::string_view job) const noexcept {
  return std::ranges::find(jobs_, job, &JobDef::name) != jobs_.end();
}

const JobDef& ClusterSpec::find(std::string_view job) const {
  if (!has_job(job)) throw Error(ErrorCode::NotFound, "the cluster has no job " + quote(job));
  return *std::ranges::find(jobs_, job, &JobDef::name);
}

std::vector<std::string> ClusterSpec::jobs() const {
  std::vector<std::string> names;
  names.reserve(jobs_.size());
  for (const JobDef& job : jobs_) names.push_back(job.name);
  return names;
}

std::vector<std::int32_t> ClusterSpec::task_indices(std::string_view job) const {
  std::vector<std::int32_t> indices;
  for (const auto& [index, address] : find(job).tasks) indices.push_back(index);
  return indices;
}

const std::string& ClusterSpec::task_address(std::string_view job, std::int32_t index) const {
  const auto& tasks = find(job).tasks;
  if (!tasks.contains(index))
    throw Error(ErrorCode::NotFound, fmt::format("the job {} has no task {}", quote(job), index));
  return tasks.at(index);
}

std::vector<std::optional<std::string>> ClusterSpec::job_tasks(std::string_view job) const {
  std::vector<std::optional<std::string>> addresses;
  for (const auto& [index, address] : find(job).tasks) {
    addresses.resize(index);
    addresses.emplace_back(address);
  }
  return addresses;
}

ClusterDef ClusterSpec::as_cluster_def() const {
  ClusterDef cluster{jobs_};
  std::ranges::sort(cluster.jobs, {}, &JobDef::name);
  return cluster;
}

std::string ClusterSpec::to_json() const {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object();
  for (const JobDef& job : jobs_) {
    const bool is_list =
        !job.tasks.empty() && std::cmp_equal(job.tasks.rbegin()->first, job.tasks.size() - 1);
    if (is_list) {
      json.key(job.name).begin_array();
      for (const auto& [index, address] : job.tasks) json.value(address);
      json.end_array();
    } else {
      json.key(job.name).begin_object();
      for (const auto& [index, address] : job.tasks) json.field(std::to_string(index), address);
      json.end_object();
    }
  }
  json.end_object();
  return text;
}

}  // namespace tfkeep
