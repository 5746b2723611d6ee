#include <fmt/core.h>
#include <tfkeep/log_convert.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "events/read/log_finder.h"
#include "events/read/run_reader.h"
#include "events/tools/log_folder.h"
#include "events/tools/plugin_copier.h"
#include "events/write/event_encoder.h"

namespace tfkeep {
using namespace events;

namespace {

using protozero::pbf_writer;

/// Applies renamings, and remembers which were of use.
class Renamer {
 public:
  Renamer(const std::vector<Renaming>& renamings, std::string_view noun)
      : renamings_(renamings), noun_(noun), used_(renamings.size()) {}

  std::string operator()(const std::string& name) {
    for (std::size_t i = 0; i < renamings_.size(); ++i) {
      const auto& [from, to] = renamings_[i];
      const bool is_prefix = from.ends_with('*') && to.ends_with('*');
      if (is_prefix ? !name.starts_with(from.substr(0, from.size() - 1)) : name != from) continue;
      used_[i] = true;
      checked_utf8(to, "the new name");
      return is_prefix ? to.substr(0, to.size() - 1) + name.substr(from.size() - 1) : to;
    }
    return name;
  }

  void require_all_used() const {
    for (std::size_t i = 0; i < renamings_.size(); ++i) {
      if (used_[i]) continue;
      throw Error(ErrorCode::NotFound,
                  fmt::format("there is no {} {} to rename", noun_, quote(renamings_[i].first)),
                  "see the names with `tfkeep events ls`");
    }
  }

 private:
  const std::vector<Renaming>& renamings_;
  std::string_view noun_;
  std::vector<bool> used_;
};

/// A series on its way to the output.
struct Copy {
  /// Whether its next point is kept.
  bool takes_next(const Series& series, const ConvertLogOptions& options) {
    const std::uint64_t index = seen++;
    if (seen == series.points || StepRules::belongs_to_no_step(series.plugin)) return true;
    std::uint64_t stride = options.every;
    if (const auto most = options.most_points) {
      if (*most == 1) return false;
      stride = std::max(stride, (series.points - 2) / (*most - 1) + 1);
    }
    return index % stride == 0;
  }

  std::string tag;
  std::uint64_t seen = 0;
  bool is_started = false;
};

struct Source {
  const Run* run;
  std::vector<Copy> copies;  // One for each series.
};

double start_time(const Source& source) {
  double earliest = HUGE_VAL;
  for (const Series& series : source.run->series) {
    earliest = std::min(earliest, series.first.wall_time);
  }
  return source.run->series.empty() ? 0 : earliest;
}

/// Makes `event` hold only `value`, under `tag`, and with `metadata` if that is not empty.
void encode_copy(const LogValue& value, const std::string& tag, std::string_view metadata,
                 std::string& event) {
  event.clear();
  pbf_writer message(event);
  message.add_double(field::event::wall_time, value.wall_time);
  if (value.step != 0) message.add_int64(field::event::step, value.step);
  pbf_writer summary(message, field::event::summary);
  if (tag == value.tag && metadata.empty()) {
    return summary.add_message(field::summary::value, value.message.data(), value.message.size());
  }
  std::string changed;
  pbf_writer(changed).add_string(field::value::tag, tag);
  if (!metadata.empty()) {
    pbf_writer(changed).add_message(field::value::metadata, metadata.data(), metadata.size());
  }
  auto reader = reader_of(value.message);
  for (const char* start = value.message.data(); reader.next(); start = reader.data().data()) {
    const bool is_tag = reader.tag() == field::value::tag;
    reader.skip();
    if (!is_tag) changed.append(start, reader.data().data());
  }
  summary.add_message(field::summary::value, changed);
}

/// Whether a filter lets through what has neither a tag nor a kind.
bool takes_untagged(const LogFilter& filter) {
  return filter.tags.empty() && filter.plugins.empty();
}

/// Returns how many values it wrote.
std::uint64_t copy_run(const EventLog& log, Source& source, const ConvertLogOptions& options,
                       formats::RecordStream& writer) {
  const Run& run = *source.run;
  std::uint64_t written = 0;
  std::string event;
  RunVisitor visitor{.in_order = true};
  visitor.on_value = [&](const LogValue& value, const Series& series, std::size_t) {
    Copy& copy = source.copies[number_in(run, series)];
    if (!copy.takes_next(series, options)) return;
    ++written;
    if (value.form == LogValue::Form::Graph) return writer.write(value.event);
    // TensorBoard needs the metadata on a tag's first value, and the one that had it may be gone.
    const bool needs_metadata = !std::exchange(copy.is_started, true) && value.metadata.empty();
    encode_copy(value, copy.tag, needs_metadata ? std::string_view(series.metadata) : "", event);
    writer.write(event);
  };
  if (takes_untagged(log.options().filter)) {
    visitor.on_other = [&](Bytes other) { writer.write(other); };
  }
  read_run(run, log.options(), visitor);
  return written;
}

/// Notes the first tag under which two curves come to share steps.
void note_overlap(const std::vector<Source>& sources, std::vector<std::string>& notes) {
  std::vector<std::pair<std::string_view, const Series*>> curves;
  for (const Source& source : sources) {
    for (const Series& series : source.run->series) {
      if (series.points == 0 || StepRules::belongs_to_no_step(series.plugin)) continue;
      curves.emplace_back(source.copies[number_in(*source.run, series)].tag, &series);
    }
  }
  std::ranges::sort(curves, {}, [](const auto& curve) {
    return std::pair(curve.first, curve.second->least_step);
  });
  const auto overlap = std::ranges::adjacent_find(curves, [](const auto& one, const auto& next) {
    return one.first == next.first && next.second->least_step <= one.second->greatest_step;
  });
  if (overlap == curves.end()) return;
  notes.push_back(fmt::format(
      "two curves now share the tag {} from step {} on, where TensorBoard shows only the later",
      quote(overlap->first), std::next(overlap)->second->least_step));
}

}  // namespace

FolderReport convert_log(const std::vector<Path>& inputs, const Path& output,
                         const ConvertLogOptions& options) {
  if (options.every == 0 || options.most_points == 0) {
    throw Error(ErrorCode::InvalidArgument, "thinning must keep at least one point");
  }
  LogFolder folder(output, options.replace);
  const EventLog log(inputs, folder.excluded_from(options.read));

  Renamer rename_run(options.run_names, "run");
  Renamer rename_tag(options.tag_names, "tag");
  std::map<Path, std::vector<Source>> by_folder;
  FolderReport report{.notes = log.notes()};
  const std::vector<PluginFile>& plugin_files = log.plugin_files();
  const bool copies_plugins = takes_untagged(log.options().filter);
  std::set<std::string_view> with_plugins;
  for (const PluginFile& file : plugin_files) {
    if (copies_plugins) with_plugins.insert(file.run);
  }
  DuplicateRuns duplicates;
  std::set<std::string_view> repeated;
  for (const Run& run : log.runs()) {
    Source source{&run};
    for (const Series& series : run.series) {
      const bool is_fixed = StepRules::belongs_to_no_step(series.plugin) ||
                            series.plugin == plugin::tagged_run_metadata;
      source.copies.push_back({is_fixed ? series.tag : rename_tag(series.tag)});
    }
    const std::string name = rename_run(run.name);
    // The projector finds a run by its event file, even one without values.
    if (run.series.empty() && !with_plugins.contains(run.name)) continue;
    if (options.merge && duplicates.repeats(run, report.notes)) {
      repeated.insert(run.name);
      continue;
    }
    by_folder[LogFolder::place_of(options.merge ? "." : name)].push_back(std::move(source));
  }
  PluginCopier copier(folder);
  for (const PluginFile& file : plugin_files) {
    if (!copies_plugins || repeated.contains(file.run)) continue;
    const std::string name = rename_run(file.run);  // Counts as a use, even if merged.
    copier.copy(file, options.merge ? "." : name);
  }
  std::ranges::move(copier.finish(), std::back_inserter(report.notes));
  rename_run.require_all_used();
  rename_tag.require_all_used();
  if (by_folder.empty() && with_plugins.empty())
    throw Error(ErrorCode::NotFound, "no value is left to copy");

  std::vector<std::pair<Path, std::vector<Source>>> outputs(std::move_iterator(by_folder.begin()),
                                                            std::move_iterator(by_folder.end()));
  std::atomic<std::uint64_t> values{0};
  // Each open output holds several megabytes.
  const std::size_t workers = std::min<std::size_t>(buffered_worker_count(), 8);
  parallel_for(outputs.size(), workers, [&](std::size_t index, std::size_t) {
    auto& [place, sources] = outputs[index];
    std::ranges::stable_sort(sources, {}, start_time);
    const auto writer = folder.add_event_file(place);
    writer->write(encode_version_event(start_time(sources.front())));
    for (Source& source : sources) values += copy_run(log, source, options, *writer);
    writer->close();
  });
  folder.commit_log(log.runs());

  for (const auto& [place, sources] : outputs) note_overlap(sources, report.notes);
  report.runs = outputs.size();
  report.items = values;
  if (!copies_plugins && !plugin_files.empty())
    report.notes.emplace_back(
        "the choice of tags or kinds left the projector's and the profiler's files out");
  return report;
}

}  // namespace tfkeep
