#include <tfkeep/cluster.h>

#include <fmt/core.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/text.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep {
namespace {

using protozero::pbf_reader;

constexpr std::uint32_t text_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}
constexpr std::uint32_t number_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}

/// `take` reads the current field and returns true, or returns false to skip it.
template <class Take>
void for_each_field(std::string_view bytes, Take take) {
  try {
    for (pbf_reader message(bytes.data(), bytes.size()); message.next();) {
      if (!take(message.tag_and_type(), message)) message.skip();
    }
  } catch (const protozero::exception&) {
    throw Error(ErrorCode::Corrupt, "the definition of the cluster cannot be parsed");
  }
}

bool take_text(std::uint32_t field, std::uint32_t wanted, pbf_reader& message,
               std::string& target) {
  if (field == text_field(wanted)) target = message.get_string();
  return field == text_field(wanted);
}

bool take_number(std::uint32_t field, std::uint32_t wanted, pbf_reader& message,
                 std::int32_t& target) {
  if (field == number_field(wanted)) target = message.get_int32();
  return field == number_field(wanted);
}

JobDef parse_job(std::string_view bytes) {
  JobDef job;
  for_each_field(bytes, [&](std::uint32_t field, pbf_reader& message) {
    if (field != text_field(2)) return take_text(field, 1, message, job.name);
    std::int32_t index = 0;
    std::string address;
    for_each_field(message.get_string(), [&](std::uint32_t inner, pbf_reader& task) {
      return take_number(inner, 1, task, index) || take_text(inner, 2, task, address);
    });
    job.tasks[index] = address;
    return true;
  });
  return job;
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
  for_each_field(bytes, [&](std::uint32_t field, pbf_reader& message) {
    if (field == text_field(1)) cluster.jobs.push_back(parse_job(message.get_string()));
    return field == text_field(1);
  });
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
  ServerDef server;
  std::string cluster;
  for_each_field(bytes, [&](std::uint32_t field, pbf_reader& message) {
    return take_text(field, 1, message, cluster) || take_text(field, 2, message, server.job_name) ||
           take_number(field, 3, message, server.task_index) ||
           take_text(field, 5, message, server.protocol) ||
           take_number(field, 6, message, server.port);
  });
  server.cluster = ClusterDef::parse(cluster);
  return server;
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
  if (has_job(job.name))
    throw Error(ErrorCode::InvalidArgument,
                "the cluster has the job " + quote(job.name) + " twice");
  if (!job.tasks.empty() && job.tasks.begin()->first < 0)
    throw Error(ErrorCode::InvalidArgument,
                "the job " + quote(job.name) + " has a negative task index");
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
    is_list ? json.key(job.name).begin_array() : json.key(job.name).begin_object();
    for (const auto& [index, address] : job.tasks)
      is_list ? json.value(address) : json.field(std::to_string(index), address);
    is_list ? json.end_array() : json.end_object();
  }
  json.end_object();
  return text;
}

}  // namespace tfkeep
