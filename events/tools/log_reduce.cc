#include <fmt/core.h>
#include <tfkeep/log_convert.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "events/read/log_finder.h"
#include "events/tools/log_folder.h"
#include "events/tools/step_sorter.h"
#include "events/write/event_encoder.h"

namespace tfkeep {
using namespace events;

namespace {

using SeedPoint = StepSorter::Point;

constexpr const char* statistics[] = {"mean", "std", "min", "max"};

/// The mean, sample standard deviation, least and greatest; all NaN if a value is.
std::array<double, std::size(statistics)> statistics_of(const std::vector<SeedPoint>& points) {
  double sum = 0;
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;
  for (const SeedPoint& point : points) {
    if (std::isnan(point.value)) return {NAN, NAN, NAN, NAN};
    sum += point.value;
    least = std::min(least, point.value);
    greatest = std::max(greatest, point.value);
  }
  const auto count = static_cast<double>(points.size());
  const double mean = sum / count;
  double squares = 0;
  for (const SeedPoint& point : points) squares += (point.value - mean) * (point.value - mean);
  return {mean, std::sqrt(squares / (count - 1)), least, greatest};
}

struct Counts {
  std::uint64_t values = 0, repeats = 0, partial = 0, left_out = 0;
};

/// Takes the points of like runs in order of step, and writes their statistics.
class Reducer {
 public:
  Reducer(const std::vector<std::string_view>& tags, std::size_t seeds, std::uint64_t least_seeds,
          Counts& counts)
      : tags_(tags),
        seeds_(seeds),
        least_seeds_(least_seeds),
        counts_(counts),
        at_step_(tags.size()) {}

  void open(LogFolder& folder, const std::string& group) {
    for (const char* statistic : statistics) {
      writers_.push_back(
          folder.add_event_file(LogFolder::place_of(joined_run_name(statistic, group))));
      writers_.back()->write(encode_version_event(0));
    }
  }

  void add(const SeedPoint& point) {
    if (point.step != step_) end_step();
    step_ = point.step;
    std::vector<SeedPoint>& points = at_step_[point.column];
    if (points.empty()) columns_.push_back(point.column);
    if (!points.empty() && points.back().source == point.source) {
      points.pop_back();
      ++counts_.repeats;
    }
    points.push_back(point);
  }

  void close() {
    end_step();
    for (const auto& writer : writers_) writer->close();
  }

 private:
  void end_step() {
    for (const std::uint32_t column : columns_) {
      std::vector<SeedPoint>& points = at_step_[column];
      if (points.size() < least_seeds_) {
        ++counts_.left_out;
      } else {
        counts_.partial += points.size() < seeds_;
        write(tags_[column], points);
      }
      points.clear();
    }
    columns_.clear();
  }

  void write(std::string_view tag, const std::vector<SeedPoint>& points) {
    const auto results = statistics_of(points);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (statistics[i] == std::string_view("std") && points.size() < 2) continue;
      const ScalarEvent event(tag, static_cast<float>(results[i]), step_);
      event_.resize(event.size());
      event.encode(event_.data(), points.front().wall_time);
      writers_[i]->write(event_);
      ++counts_.values;
    }
  }

  const std::vector<std::string_view>& tags_;
  std::size_t seeds_;
  std::uint64_t least_seeds_;
  Counts& counts_;
  std::vector<std::unique_ptr<formats::RecordStream>> writers_;
  std::int64_t step_ = 0;
  std::vector<std::vector<SeedPoint>> at_step_;  // For each tag, a point from each seed.
  std::vector<std::uint32_t> columns_;           // The tags that have any.
  std::vector<std::byte> event_;
};

/// A run's name within its seed.
std::string group_of(const Run& run, bool inputs_are_seeds) {
  if (inputs_are_seeds) return run.inner_name;
  const std::size_t slash = run.name.find('/');
  return slash == std::string::npos ? "." : run.name.substr(slash + 1);
}

}  // namespace

FolderReport reduce_log(const std::vector<Path>& inputs, const Path& output,
                        const ReduceLogOptions& options) {
  LogFolder folder(output, options.replace);
  const EventLog log(inputs, folder.excluded_from(options.read));
  std::map<std::string, std::vector<const Run*>> groups;
  FolderReport report{.notes = log.notes()};
  DuplicateRuns duplicates;
  for (const Run& run : log.runs()) {
    if (std::ranges::none_of(run.series, &Series::is_scalar)) continue;
    if (inputs.size() == 1 && run.name == ".") {
      report.notes.emplace_back("the log folder's own run is no seed, and stays out");
    } else if (!duplicates.repeats(run, report.notes)) {
      groups[group_of(run, inputs.size() > 1)].push_back(&run);
    }
  }
  if (std::ranges::none_of(groups, [](const auto& group) { return group.second.size() > 1; })) {
    throw Error(ErrorCode::InvalidArgument, "there are no two seeds with scalars to reduce",
                "name each seed's folder, or one folder that has a folder for each seed");
  }

  report.runs = groups.size() * std::size(statistics);
  const std::vector<std::string_view> tags = scalar_tags(log);
  StepSorter sorter;
  Counts counts;
  for (const auto& [group, runs] : groups) {
    for (std::uint32_t i = 0; i < runs.size(); ++i) add_scalars(log, *runs[i], tags, i, sorter);
    Reducer reducer(tags, runs.size(), options.least_seeds, counts);
    reducer.open(folder, group);
    sorter.drain([&](const SeedPoint& point) { reducer.add(point); });
    reducer.close();
    report.notes.push_back(fmt::format("{}: {}, from {} to {}", joined_run_name("mean", group),
                                       counted(runs.size(), "run"), quote(runs.front()->name),
                                       quote(runs.back()->name)));
  }
  if (counts.values == 0) {
    throw Error(ErrorCode::NotFound,
                fmt::format("no step was logged by {}", counted(options.least_seeds, "seed")));
  }
  folder.commit_log(log.runs());

  report.items = counts.values;
  const auto note = [&](std::uint64_t count, std::string_view noun, std::string_view rest) {
    if (count > 0) report.notes.push_back(counted(count, noun) + std::string(rest));
  };
  note(counts.repeats, "value", " gave way to a later one of the same seed and step");
  note(counts.partial, "mean", " took only some of the seeds; --min-seeds leaves such steps out");
  note(counts.left_out, "mean", " had too few seeds, and stayed out");
  return report;
}

}  // namespace tfkeep
