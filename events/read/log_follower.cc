#include <fmt/core.h>
#include <tfkeep/log_follower.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/name_numbers.h"
#include "base/text.h"
#include "base/threads/gate.h"
#include "base/threads/look.h"
#include "events/read/curve_runs.h"
#include "events/read/event_file_reader.h"
#include "events/read/log_finder.h"
#include "events/read/run_reader.h"
#include "events/read/run_scanner.h"
#include "events/read/timeline.h"
#include "storage/store.h"

namespace tfkeep {
using namespace events;

namespace {

struct FollowedFile {
  [[nodiscard]] bool is_unchanged(const Run::EventFile& now) const {
    return now.size == listed.size && now.file_id == listed.file_id &&
           now.modified == listed.modified && now.version == listed.version;
  }

  Run::EventFile listed;  ///< As it was when last looked at.
  RecordsToRead next;     ///< Where to go on.
  bool is_given_up = false;
};

struct FollowedTag {
  std::string first_plugin;
  bool is_selected;
};

struct FollowedRun {
  std::map<Path, FollowedFile> files;
  NameNumbers tag_numbers;
  std::vector<FollowedTag> tags;
  std::uint64_t records = 0;
};

/// Empty if the tag's first value in the scanned `run` names none.
std::string default_plugin(const Run& run, std::string_view tag) {
  for (const Series& series : std::ranges::equal_range(run.series, tag, {}, &Series::tag)) {
    if (series.is_default) return series.plugin;
  }
  return {};
}

std::uint64_t records_before(const Run::EventFile& file, std::uint64_t offset) {
  RecordReader reader = open_event_file(file);
  while (reader.offset() < offset && reader.next()) continue;
  return reader.count();
}

}  // namespace

struct LogFollower::State {
  /// Leaves in `run` the files that have news, and returns where to go on in each.
  Timeline keep_news(Run& run) {
    Timeline timeline(0);
    std::vector<Run::EventFile> changed;
    for (const Run::EventFile& file : run.files) {
      FollowedFile& followed = runs[run.name].files[file.location];
      if (followed.is_unchanged(file)) continue;
      if (!followed.next.begin.fits(*open_located(file))) {
        notes.push_back(file.path.string() + ": the file was replaced, and is read from its start");
        followed = {};
      }
      if (followed.is_given_up) continue;
      changed.push_back(file);
      timeline.files.push_back(followed.next);
    }
    run.files = std::move(changed);
    return timeline;
  }

  /// Scans what is new in `run`; in a damaged file, what lies before the damage.
  void scan_news(Run& run) {
    for (Timeline timeline = keep_news(run);;) {
      try {
        run.timeline = std::make_shared<Run::Timing>(timeline);
        scan_run(run, options);
        return;
      } catch (const Error& error) {
        const auto file = std::ranges::find(run.files, error.path(), &Run::EventFile::path);
        if (file == run.files.end() || !error.offset() || error.code() == ErrorCode::Io) throw;
        RecordsToRead& stretch = timeline.files[static_cast<std::size_t>(file - run.files.begin())];
        const std::uint64_t sound = records_before(*file, *error.offset());
        if (sound >= stretch.limit) throw;
        stretch.limit = sound;
        if (error.code() == ErrorCode::Truncated) continue;  // A compressed file may yet grow.
        damage.insert_or_assign(file->path, error);
      }
    }
  }

  void pass_news(const Run& run, const Visitor& visit) {
    FollowedRun& followed = runs[run.name];
    read_values(run, options, [&](LogValue& value) {
      const std::uint32_t number = followed.tag_numbers.number_of(value.tag);
      if (number == followed.tags.size()) {
        followed.tags.push_back(
            {default_plugin(run, value.tag), is_selected(options.filter.tags, value.tag)});
      }
      const FollowedTag& tag = followed.tags[number];
      if (value.plugin.empty()) value.plugin = tag.first_plugin;
      value.plugin = plugin_for(value.plugin, value.has_number);
      value.record += followed.records;
      if (tag.is_selected && is_selected(options.filter.plugins, value.plugin))
        visit(run.name, value);
    });
    for (const Run::Restart& restart : run.restarts)
      notes.push_back(fmt::format("run {} restarted at step {}", quote(run.name), restart.step));
  }

  void remember(const Run& run) {
    FollowedRun& followed = runs[run.name];
    for (std::size_t number = 0; number < run.files.size(); ++number) {
      const Run::EventFile& file = run.files[number];
      const RecordsToRead& read = run.timeline->files[number];
      followed.files[file.location] = {
          file,
          {.begin = read.end, .opened_at = read.opened_at, .has_begun = read.has_begun},
          damage.contains(file.path)};
      followed.records += file.records;
    }
  }

  /// Files are opened anew each time, because a log may have more than a process may hold open.
  void read_on(const Visitor& visit) {
    FoundLogs found = find_logs(paths, options, Purpose::Follow);
    for (const Path& folder : found.unfinished) {
      if (seen_unfinished.insert(folder).second)
        notes.push_back(folder.string() +
                        ": this is read once its writer has put all files in place");
    }
    std::vector<Run> news;
    for (Run& run : found.runs) {
      if (!has_polled) will_read_runs({&run, found.runs.data() + found.runs.size()});
      scan_news(run);
      if (!run.files.empty()) news.push_back(std::move(run));
    }
    // Later on, what a restart discards has been passed already.
    if (!has_polled) lend_restarts(news, std::move(found.unselected));
    for (Run& run : news) {
      if (run.files.size() > 1) settle_run(run, options);
      pass_news(run, visit);
      remember(run);
    }
  }

  /// Looks again if a file is deleted or replaced between listing and reading.
  void catch_up(const Visitor& visit) {
    constexpr int most_attempts = 100;
    for (int attempt = 1;; ++attempt) {
      try {
        return read_on(visit);
      } catch (const Error& error) {
        const bool has_changed =
            error.code() == ErrorCode::NotFound || error.code() == ErrorCode::Truncated;
        if (!has_changed || error.path().empty() || attempt == most_attempts) throw;
      }
    }
  }

  std::vector<LogInput> paths;
  LogOptions options;
  Gate gate{"the log follower"};
  std::map<std::string, FollowedRun> runs;
  std::map<Path, Error> damage;  ///< That has not been thrown yet.
  std::vector<std::string> notes;
  std::set<Path> seen_unfinished;
  bool has_polled = false;
};

LogFollower::LogFollower(const std::vector<Path>& paths, LogFilter filter)
    : state_(new State{log_inputs(paths), {.filter = std::move(filter)}}) {
  for (const Path& path : paths) {
    if (path != "-" && storage::status_of(path).kind != storage::FileKind::Other) continue;
    throw Error(ErrorCode::InvalidArgument, Location{path}, "a pipe cannot be followed",
                "name a log folder");
  }
}
LogFollower::LogFollower(LogFollower&&) noexcept = default;
LogFollower& LogFollower::operator=(LogFollower&&) noexcept = default;
LogFollower::~LogFollower() = default;

std::vector<std::string> LogFollower::poll(const Visitor& visit) {
  const std::lock_guard lock(state_->gate);
  const NewLook look;
  if (!state_->has_polled) std::ranges::for_each(state_->paths, status_of_log, &LogInput::location);
  if (state_->damage.empty()) state_->catch_up(visit);
  state_->has_polled = true;
  if (!state_->damage.empty()) {
    throw Error(state_->damage.extract(state_->damage.begin()).mapped());
  }
  return std::exchange(state_->notes, {});
}

}  // namespace tfkeep
