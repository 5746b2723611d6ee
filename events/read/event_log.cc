#include <fmt/core.h>
#include <tfkeep/event_log.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/text.h"
#include "base/threads/parallel.h"
#include "events/read/curve_runs.h"
#include "events/read/event_file_reader.h"
#include "events/read/log_finder.h"
#include "events/read/run_reader.h"
#include "events/read/run_scanner.h"

namespace tfkeep {
using namespace events;

namespace {

/// Throws for an input in which no file held even one event.
void require_events(const std::vector<Path>& paths, const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (std::ranges::any_of(run.files, [](const auto& file) { return file.records > 0; })) return;
  }
  const Run::EventFile& file = runs.front().files.front();
  try {
    std::ignore = open_event_file(file).next();
  } catch (const Error& error) {
    throw error.at({file.path, error.offset()});
  }
  throw Error(ErrorCode::Truncated, Location{paths.size() == 1 ? file.path : paths.front()},
              "the log is empty", "wait until its writer has flushed, or copy it again");
}

void apply_filter(const LogFilter& filter, std::vector<Run>& runs) {
  std::vector<std::string_view> tags;
  std::vector<std::string_view> plugins;
  for (const Run& run : runs) {
    for (const Series& series : run.series) {
      if (!filter.tags.empty()) tags.push_back(series.tag);
      if (!filter.plugins.empty()) plugins.push_back(series.plugin);
    }
  }
  require_matches(filter.tags, std::move(tags), "tag");
  require_matches(filter.plugins, std::move(plugins), "kind");
  for (Run& run : runs) {
    std::erase_if(run.series, [&](const Series& series) {
      return series.points == 0 || !is_selected(filter.tags, series.tag) ||
             !is_selected(filter.plugins, series.plugin);
    });
  }
}

void sort_by(const std::string& metric, std::vector<Trial>& trials) {
  if (std::ranges::none_of(trials,
                           [&](const Trial& each) { return each.metrics.contains(metric); })) {
    throw Error(ErrorCode::NotFound, "no run with hyperparameters has the metric " + quote(metric));
  }
  std::ranges::stable_sort(trials, {}, [&](const Trial& trial) {
    const auto found = trial.metrics.find(metric);
    const bool lacks = found == trial.metrics.end() || std::isnan(found->second.value);
    return std::pair(lacks, lacks ? 0 : found->second.value);
  });
}

}  // namespace

const Series* Run::find(std::string_view tag, std::string_view plugin) const {
  for (const Series& each : std::ranges::equal_range(series, tag, {}, &Series::tag)) {
    if (each.plugin == plugin) return &each;
  }
  return nullptr;
}

EventLog::EventLog(const std::vector<Path>& paths, LogOptions options)
    : options_(std::move(options)) {
  if (options_.filter.first_step.value_or(INT64_MIN) >
      options_.filter.last_step.value_or(INT64_MAX)) {
    throw Error(ErrorCode::InvalidArgument, "the first step to read is after the last");
  }
  FoundLogs found = find_logs(log_inputs(paths), options_);
  runs_ = std::move(found.runs);
  profiles_ = std::move(found.profiles);
  plugin_files_ = std::move(found.plugin_files);
  notes_ = std::move(found.notes);

  std::uint64_t total = 0;
  for (const Run& run : runs_) {
    for (const Run::EventFile& file : run.files) total += file.size;
  }
  std::uint64_t done = 0;
  std::mutex reporting;
  const Progress progress = std::exchange(options_.progress, nullptr);
  const auto on_read = [&](std::uint64_t bytes) {
    const std::lock_guard lock(reporting);
    if (progress) progress(std::min(done += bytes, total), total);
  };
  std::vector<std::vector<std::string>> notes(runs_.size());
  parallel_for(runs_.size(), buffered_worker_count(), [&](std::size_t index, std::size_t) {
    will_read_runs(std::span(runs_).subspan(index));
    notes[index] = scan_run(runs_[index], options_, on_read);
  });
  if (!options_.keep_discarded) lend_restarts(runs_, std::move(found.unselected));
  parallel_for(runs_.size(), buffered_worker_count(),
               [&](std::size_t index, std::size_t) { settle_run(runs_[index], options_); });
  if (!runs_.empty() && profiles_.empty()) require_events(paths, runs_);
  apply_filter(options_.filter, runs_);

  for (std::size_t i = 0; i < runs_.size(); ++i) {
    notes_.insert(notes_.end(), notes[i].begin(), notes[i].end());
    if (runs_[i].discarded == 0) continue;
    notes_.push_back(fmt::format("run {}: a restart discarded {}; --all keeps them",
                                 quote(runs_[i].name), counted(runs_[i].discarded, "point")));
  }
}

const Run& EventLog::run(std::string_view name) const {
  const auto found = std::ranges::lower_bound(runs_, name, {}, &Run::name);
  if (found != runs_.end() && found->name == name) return *found;
  throw Error(ErrorCode::NotFound, "the log has no run " + quote(name));
}

void EventLog::read(const Run& run,
                    const std::function<void(const LogValue&, const Series&)>& visit) const {
  if (run.series.empty()) return;
  const auto on_value = [&](const LogValue& value, const Series& series, std::size_t) {
    visit(value, series);
  };
  read_run(run, options_, {.on_value = on_value, .in_order = true});
}

std::vector<LogPoint> EventLog::scalars(std::string_view run_name, std::string_view tag) const {
  const Run& chosen = run(run_name);
  const Series* const wanted = chosen.find(tag);
  if (wanted == nullptr) {
    throw Error(ErrorCode::NotFound,
                fmt::format("run {} has no scalar {}", quote(run_name), quote(tag)));
  }
  std::vector<LogPoint> points;
  points.reserve(wanted->points);
  read(chosen, [&](const LogPoint& point, const Series& series) {
    if (&series == wanted) points.push_back(point);
  });
  return points;
}

std::vector<Trial> trials_of(const EventLog& log, const std::optional<std::string>& metric) {
  std::map<std::string, Trial, std::less<>> by_run;
  for (const Run& run : log.runs()) {
    if (run.hparams) by_run[run.name] = {run.name, *run.hparams};
  }
  for (const Run& run : log.runs()) {
    // A run's scalars belong to the nearest trial at or above it.
    std::string_view owner = run.name;
    while (owner != "." && !by_run.contains(owner)) {
      const std::size_t slash = owner.rfind('/');
      owner = slash == std::string_view::npos ? "." : owner.substr(0, slash);
    }
    const auto trial = by_run.find(owner);
    if (trial == by_run.end()) continue;
    const std::string group =
        owner == run.name ? "" : run.name.substr(owner == "." ? 0 : owner.size() + 1) + '/';
    for (const Series& series : run.series) {
      if (series.is_scalar()) trial->second.metrics.try_emplace(group + series.tag, series.last);
    }
  }
  std::vector<Trial> trials;
  trials.reserve(by_run.size());
  for (auto& [name, trial] : by_run) trials.push_back(std::move(trial));
  if (metric) sort_by(*metric, trials);
  return trials;
}

}  // namespace tfkeep
