#include <fmt/core.h>
#include <tfkeep/log_convert.h>

#include <algorithm>
#include <map>
#include <set>

#include "events/file_names.h"
#include "events/read/event_decoder.h"
#include "events/read/log_finder.h"
#include "events/tools/log_folder.h"
#include "events/trace/chrome_trace.h"
#include "formats/image/media.h"

namespace tfkeep {
using namespace events;

namespace {

constexpr std::string_view traces = "traces";

/// The suffix and the content of each file in a value.
using Files = std::vector<std::pair<std::string_view, std::string>>;

Files media_in(std::span<const std::string> strings, std::size_t first, std::size_t stride) {
  Files files;
  for (std::size_t i = first; i < strings.size(); i += stride) {
    const std::string_view suffix = formats::media_suffix(strings[i]);
    files.emplace_back(suffix.empty() ? ".bin" : suffix, strings[i]);
  }
  return files;
}

/// One text as it is; several as a table, with a row for each index of the first axis.
std::string markdown_of(const Tensor& text) {
  if (text.element_count() == 1) return text.strings()[0];
  std::string table;
  if (text.element_count() == 0) return table;
  const std::size_t columns = text.element_count() / static_cast<std::size_t>(text.shape()[0]);
  for (const char* cell : {"| ", "| --- "}) {
    for (std::size_t i = 0; i < columns; ++i) table += cell;
    table += "|\n";
  }
  std::size_t count = 0;
  for (const std::string& cell : text.strings()) {
    table += "| ";
    for (const char each : cell) {
      table += each == '|' ? "\\|" : each == '\n' ? "<br>" : std::string_view(&each, 1);
    }
    table += ++count % columns == 0 ? " |\n" : " ";
  }
  return table;
}

/// The graphs in a RunMetadata, or else the message itself.
Files graphs_in(const std::string& run_metadata) {
  namespace number = field::run_metadata;
  Files files;
  const auto add = [&](std::string_view graph) { files.emplace_back(".graph.pb", graph); };
  decoding("a graph", [&] {
    for_each_field(run_metadata, number::function_graphs, [&](std::string_view function) {
      for_each_field(function, number::graph_before_optimization, add);
    });
    if (files.empty()) for_each_field(run_metadata, number::partition_graph, add);
  });
  if (files.empty()) files.emplace_back(".run_metadata.pb", run_metadata);
  return files;
}

bool is_extracted(std::string_view name) {
  using namespace plugin;
  const auto all = {images,      audio,        text,           graphs,
                    keras_model, traced_graph, profiled_graph, tagged_run_metadata};
  return std::ranges::find(all, name) != all.end();
}

Files files_in(const LogValue& value) {
  const Tensor tensor = value.tensor();
  if (!tensor.holds_strings()) throw Error(ErrorCode::Corrupt, "its tensor holds no strings");
  const std::span<const std::string> strings = tensor.strings();
  // Images follow their width and height, and each clip may have a label after it.
  if (value.plugin == plugin::images) return media_in(strings, 2, 1);
  if (value.plugin == plugin::audio)
    return media_in(strings, 0, tensor.shape().rank() == 2 ? 2 : 1);
  if (value.plugin == plugin::text) return {{".md", markdown_of(tensor)}};
  if (strings.empty()) return {};
  if (value.plugin == plugin::graphs) return {{".graph.pb", strings[0]}};
  if (value.plugin == plugin::keras_model) return {{".json", strings[0]}};
  return graphs_in(strings[0]);
}

std::uint64_t extract_run(const EventLog& log, const Run& run, LogFolder& output) {
  const Path folder = LogFolder::place_of(run.name);
  std::uint64_t count = 0;
  std::map<Path, std::uint64_t> repeats;
  log.read(run, [&](const LogValue& value, const Series&) {
    if (!is_extracted(value.plugin)) return;
    Files files;
    try {
      files = files_in(value);
    } catch (const Error& error) {
      throw Error(error.code(), Location{storage::folder_of(run.files.front().path)},
                  fmt::format("tag {} at step {}: {}", value.tag, value.step, error.cause()),
                  "keep the intact events with `tfkeep events repair`");
    }
    for (std::size_t i = 0; i < files.size(); ++i) {
      std::string stem = fmt::format("{:08}", value.step);
      if (files.size() > 1) stem += fmt::format("-{}", i);
      const auto& [suffix, content] = files[i];
      Path name = folder / escaped_file_name(value.tag) / fmt::format("{}{}", stem, suffix);
      // A repeated step gives "7.png", and then "7~2.png".
      if (output.has(name))
        name.replace_filename(fmt::format("{}~{}{}", stem, ++repeats[name] + 1, suffix));
      output.add(name, content);
    }
    count += files.size();
  });
  return count;
}

std::uint64_t extract_profile(const ProfileFile& profile, LogFolder& output) {
  const Path& path = profile.path;
  const std::string content = storage::read_file(path, INT32_MAX);
  const Path copy =
      LogFolder::place_of(profile.run) / traces / path.parent_path().filename() / path.filename();
  output.add(copy, content);
  if (!path.string().ends_with(".xplane.pb")) return 1;
  try {
    write_chrome_trace_to(
        output.add(Path(copy).replace_extension().replace_extension(".trace.json")), content);
  } catch (const Error& error) {
    throw error.path().empty() ? error.at({path}) : error;
  }
  return 2;
}

}  // namespace

FolderReport extract_files(const std::vector<Path>& inputs, const Path& output,
                           const LogOptions& options, bool replace) {
  LogFolder folder(output, replace, "files of a log");
  LogOptions reading = folder.excluded_from(options);
  std::vector<std::string>& plugins = reading.filter.plugins;
  const bool wants_traces = options.filter.tags.empty() && is_selected(plugins, traces);
  const bool wants_values = std::erase(plugins, traces) == 0 || !plugins.empty();
  const EventLog log(inputs, reading);

  FolderReport report{.notes = log.notes()};
  std::set<std::string_view> runs;
  for (const Run& run : log.runs()) {
    if (!wants_values || std::ranges::none_of(run.series, is_extracted, &Series::plugin)) continue;
    report.items += extract_run(log, run, folder);
    runs.insert(run.name);
  }
  for (const ProfileFile& profile : log.profiles()) {
    if (!wants_traces) break;
    report.items += extract_profile(profile, folder);
    runs.insert(profile.run);
  }
  if (report.items == 0) {
    throw Error(ErrorCode::NotFound,
                "there are no images, audio, text, graphs or traces to extract",
                "for scalars, use `tfkeep events export`");
  }
  folder.commit();
  report.runs = runs.size();
  return report;
}

}  // namespace tfkeep
