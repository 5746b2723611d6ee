#pragma once

#include <tfkeep/error.h>
#include <tfkeep/file.h>
#include <tfkeep/log_value.h>
#include <tfkeep/runtime.h>
#include <tfkeep/summary_types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

/// Which part of a log to read. A pattern matches a name that equals it, or as a shell's would,
/// with "*" also matching "/". An empty list takes all.
struct LogFilter {
  std::vector<std::string> runs;
  std::vector<std::string> tags;
  std::vector<std::string> plugins;
  /// Both ends count. Graphs, hyperparameters and chart layouts belong to no step, and stay.
  std::optional<std::int64_t> first_step;
  std::optional<std::int64_t> last_step;
};

struct LogOptions {
  LogFilter filter;
  /// Keep the points that a restart discards.
  bool keep_discarded = false;
  /// Read the intact events of a damaged file, and pass over a folder that cannot be listed, with a
  /// note, instead of throwing.
  bool skip_damage = false;
  /// A folder to leave out, such as that of an earlier output.
  std::filesystem::path excluded;
  Progress progress;
};

/// The values of one tag and plugin in one run.
struct Series {
  [[nodiscard]] bool is_scalar() const noexcept { return plugin == "scalars"; }

  std::string tag;
  std::string plugin;
  std::string metadata;  ///< The bytes of its first SummaryMetadata.
  std::uint64_t points = 0;
  std::int64_t least_step = std::numeric_limits<std::int64_t>::max();
  std::int64_t greatest_step = std::numeric_limits<std::int64_t>::min();
  LogPoint first, last;  ///< In the order in which they were logged.
  /// Of scalars: the earliest best points in each direction. NaN only if every value is.
  LogPoint lowest, highest;
  /// Whether the tag's values that name no plugin belong here.
  bool is_default = false;
};

/// A folder of event files.
struct Run {
  struct EventFile {
    std::filesystem::path path;
    std::uint64_t size = 0;
    std::uint64_t records = 0;  ///< Later ones are not read, so that all calls agree.
    bool is_damaged = false;
    std::shared_ptr<File> copy;  ///< Of a pipe, which could be read only once.
    std::uint64_t file_id = 0;   ///< When it was listed, as is `modified`.
    double modified = 0;
    std::filesystem::path location;  ///< `path`, whatever the working folder becomes.
    std::string version;             ///< In a bucket, when it was listed.
  };
  /// At `record`, the run began again from `step`.
  struct Restart {
    std::uint64_t record = 0;
    std::int64_t step = 0;
    double wall_time = 0;
  };

  /// Null if there is none.
  [[nodiscard]] const Series* find(std::string_view tag, std::string_view plugin = "scalars") const;

  /// As TensorBoard names it: the path from the log folder, which itself is ".". With several
  /// inputs, the path as it was given comes first.
  std::string name;
  std::size_t input = 0;         ///< Which of the paths holds it.
  std::string inner_name;        ///< Its name within that one.
  std::vector<EventFile> files;  ///< By name.
  std::vector<Series> series;    ///< By tag, then plugin.
  std::optional<HParams> hparams;
  std::vector<Restart> restarts;
  std::uint64_t discarded = 0;  ///< Points left out because of a restart.
  struct Timing;                ///< What the reader has learnt about the order of its events.
  std::shared_ptr<Timing> timeline;
};

/// A profiler's trace beside the runs.
struct ProfileFile {
  std::filesystem::path path;
  std::string run;
};

/// A file of the profiler's, or the projector's configuration.
struct PluginFile {
  std::filesystem::path path;
  std::string run;
  std::filesystem::path inner_path;  ///< From the run's folder.
};

/// TensorBoard logs, as they were when this was made. Points come in the order in which they were
/// logged, across a run's files by step and clock. Nothing is sampled away: repeated and backward
/// steps stay. Only a restart (a SessionLog START, unless it opens its file at step 0) discards
/// points: those logged before it, from its step on. Memory grows with the tags and files, not with
/// the points. Any thread may call the const methods.
class EventLog {
 public:
  /// Reads and checks all of the log folders or event files, on all cores; "-" is stdin. Throws
  /// NotFound if one holds no log or a pattern matches nothing, and WrongKind or Corrupt for a bad
  /// file. A file that stops inside its last record is still being written, and only gets a note.
  explicit EventLog(const std::vector<std::filesystem::path>& paths, LogOptions options = {});
  explicit EventLog(const std::filesystem::path& path, LogOptions options = {})
      : EventLog(std::vector{path}, std::move(options)) {}

  /// By name.
  [[nodiscard]] const std::vector<Run>& runs() const noexcept { return runs_; }
  /// Throws NotFound.
  [[nodiscard]] const Run& run(std::string_view name) const;
  [[nodiscard]] const std::vector<ProfileFile>& profiles() const noexcept { return profiles_; }
  [[nodiscard]] const std::vector<PluginFile>& plugin_files() const noexcept {
    return plugin_files_;
  }
  /// What the user should be told: unfinished and skipped files, and discarded points.
  [[nodiscard]] const std::vector<std::string>& notes() const noexcept { return notes_; }
  [[nodiscard]] const LogOptions& options() const noexcept { return options_; }

  /// Reads a run again, and passes each value with its series, in order. Throws Truncated if a
  /// file has been cut or replaced since.
  void read(const Run& run, const std::function<void(const LogValue&, const Series&)>& visit) const;

  /// The points of one scalar. Throws NotFound.
  [[nodiscard]] std::vector<LogPoint> scalars(std::string_view run_name,
                                              std::string_view tag) const;

 private:
  LogOptions options_;
  std::vector<Run> runs_;
  std::vector<ProfileFile> profiles_;
  std::vector<PluginFile> plugin_files_;
  std::vector<std::string> notes_;
};

/// A run that has hyperparameters, with the last value of each of its scalars. Those of the runs
/// below it are named as "validation/loss".
struct Trial {
  std::string run;
  HParams hparams;
  std::map<std::string, LogPoint> metrics;
};

/// By run; or by a metric, lowest first, with those that lack it last. Throws NotFound if all do.
std::vector<Trial> trials_of(const EventLog& log, const std::optional<std::string>& metric = {});

}  // namespace tfkeep
