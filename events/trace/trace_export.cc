#include <fmt/core.h>
#include <tfkeep/trace_export.h>

#include <algorithm>
#include <ctime>
#include <protozero/pbf_writer.hpp>
#include <unordered_map>

#include "base/name_numbers.h"
#include "base/text.h"
#include "events/file_names.h"
#include "events/trace/xspace_fields.h"
#include "events/write/summary_context.h"
#include "storage/output_file.h"

namespace tfkeep {
using namespace events;

namespace {

using protozero::pbf_writer;

constexpr std::int64_t ps_per_ns = 1000;
constexpr std::size_t most_spans = 75'000'000;  // A message holds 2 GiB.

std::string as_utf8(const std::string& text) { return is_utf8(text) ? text : printable(text); }

void add_name(pbf_writer& plane, field::Number map_field, std::int64_t id,
              const std::string& name) {
  pbf_writer entry(plane, map_field);
  entry.add_int64(field::map_entry::key, id);
  pbf_writer naming(entry, field::map_entry::value);
  naming.add_int64(field::naming::id, id);
  naming.add_string(field::naming::name, as_utf8(name));
}

void add_host_plane(pbf_writer& space, const Trace& trace) {
  pbf_writer plane(space, field::space::plane);
  plane.add_string(field::plane::name, "/host:CPU");
  for (const Trace::Thread& thread : trace.threads) {
    // Times stay relative, because picoseconds since 1970 overflow.
    pbf_writer line(plane, field::plane::line);
    line.add_int64(field::line::id, thread.id);
    line.add_string(field::line::name, as_utf8(fmt::format("{}/{}", thread.name, thread.id)));
    line.add_int64(field::line::duration_ps, trace.duration_ns * ps_per_ns);
    for (const Trace::Span& span : thread.spans) {
      pbf_writer event(line, field::line::span);
      event.add_int64(field::span::name_id, span.name + 1);
      event.add_int64(field::span::offset_ps, span.start_ns * ps_per_ns);
      event.add_int64(field::span::duration_ps, span.duration_ns * ps_per_ns);
    }
  }
  std::int64_t id = 0;
  for (const std::string& name : trace.names) add_name(plane, field::plane::event_name, ++id, name);
}

void add_clock_plane(pbf_writer& space, const Trace& trace) {
  pbf_writer plane(space, field::space::plane);
  plane.add_int64(field::plane::id, 1);
  plane.add_string(field::plane::name, "Task Environment");
  const auto add_time = [&](std::int64_t id, const std::string& name, std::int64_t unix_ns) {
    add_name(plane, field::plane::stat_name, id, name);
    pbf_writer stat(plane, field::plane::stat);
    stat.add_int64(field::stat::name_id, id);
    stat.add_int64(field::stat::natural, unix_ns);
  };
  add_time(1, "profile_start_time", trace.start_unix_ns);
  add_time(2, "profile_stop_time", trace.start_unix_ns + trace.duration_ns);
}

/// A span's name without the characters that mean something in a node's inputs.
std::string node_name(const std::string& span) {
  std::string name = span.empty() ? "_" : as_utf8(span);
  std::ranges::replace_if(name, [](char each) { return each == ':' || each == '^'; }, '_');
  return name;
}

/// A new folder's name, by the local time as TensorFlow's profiler names its own.
std::string session_name(const Path& parent, std::time_t time, const std::set<std::string>& taken) {
  std::tm local{};
  char stamp[32];
  std::strftime(stamp, sizeof stamp, "%Y_%m_%d_%H_%M_%S", localtime_r(&time, &local));
  std::string name = stamp;
  const auto is_there = [&] {
    return storage::status_of(parent / name).kind != storage::FileKind::Missing;
  };
  for (int attempt = 2; taken.contains(name) || is_there(); ++attempt)
    name = fmt::format("{}_{:03}", stamp, attempt);
  return name;
}

}  // namespace

Graph graph_of(const Trace& trace) {
  struct Place {
    Graph::Node node;
    std::uint64_t calls = 0;
    std::int64_t total_ns = 0;
  };
  constexpr std::uint32_t none = UINT32_MAX;
  std::vector<Place> places;
  NameNumbers paths;
  std::unordered_map<std::uint64_t, std::uint32_t> by_parent_and_name;
  for (const Trace::Thread& thread : trace.threads) {
    std::vector<std::uint32_t> latest_at_depth;
    for (const Trace::Span& span : thread.spans) {
      const std::size_t depth = std::min<std::size_t>(span.depth, latest_at_depth.size());
      const std::uint32_t parent = depth == 0 ? none : latest_at_depth[depth - 1];
      const std::uint32_t before = depth < latest_at_depth.size() ? latest_at_depth[depth] : parent;
      const auto [known, is_new] =
          by_parent_and_name.try_emplace(std::uint64_t{parent} << 32 | span.name);
      if (is_new) {
        const std::string name = node_name(trace.names.at(span.name));
        known->second = paths.number_of(parent == none ? name : paths[parent] + '/' + name);
        if (known->second == places.size()) {
          places.push_back({{.name = paths[known->second], .op = "Span"}});
          if (before != none) places.back().node.inputs = {paths[before]};
        }
      }
      ++places[known->second].calls;
      places[known->second].total_ns += span.duration_ns;
      latest_at_depth.resize(depth);
      latest_at_depth.push_back(known->second);
    }
  }
  Graph graph;
  for (Place& place : places) {
    place.node.attributes = {
        {"calls", std::to_string(place.calls)},
        {"total_time", fmt::format("{:.3f} ms", static_cast<double>(place.total_ns) / 1e6)}};
    graph.add(std::move(place.node));
  }
  return graph;
}

std::string xspace_of(const Trace& trace) {
  std::size_t spans = 0;
  for (const Trace::Thread& thread : trace.threads) spans += thread.spans.size();
  if (spans > most_spans) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("a trace of {} is past the format's limit", counted(spans, "span")),
                "trace fewer steps");
  }
  std::string bytes;
  pbf_writer space(bytes);
  add_host_plane(space, trace);
  add_clock_plane(space, trace);
  space.add_string(field::space::host, host_name());
  return bytes;
}

TraceFiles trace_export(SummaryWriter& writer, std::string_view name, const Moment& at) {
  const RecordIf always(true);
  stamp_if_recording(at);  // Throws for a missing step while the trace is still on.
  const Trace trace = trace_stop();

  std::string run_metadata;
  {
    pbf_writer message(run_metadata);
    pbf_writer(message, field::run_metadata::function_graphs)
        .add_message(field::run_metadata::graph_before_optimization,
                     graph_of(trace).to_graph_def());
  }
  writer.write(name, Tensor::scalar(std::move(run_metadata)),
               {.plugin = std::string(plugin::traced_graph), .content = "1"}, at);

  const std::string xspace = xspace_of(trace);
  const Path parent = writer.folder() / "plugins" / "profile";
  Path folder;
  const auto hold = storage::store_of(parent).hold_name(parent, [&](storage::FolderUpdate& update) {
    folder =
        parent / session_name(parent, trace.start_unix_ns / 1'000'000'000, update.held_names());
    return folder.filename().native();
  });
  const TraceFiles files{folder / (host_name() + ".xplane.pb"),
                         folder / (host_name() + ".trace.json")};
  storage::write_file(files.xspace, xspace, storage::Existing::Refuse);
  write_chrome_trace(xspace, files.chrome_trace);
  return files;
}

}  // namespace tfkeep
