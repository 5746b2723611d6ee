#pragma once

#include <tfkeep/event_log.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "storage/store.h"

namespace tfkeep::events {

/// What some log folders hold, before any file is read.
struct FoundLogs {
  std::vector<Run> runs;        ///< By name, with only their names and files.
  std::vector<Run> unselected;  ///< Likewise, those that the filter leaves out.
  std::vector<ProfileFile> profiles;
  std::vector<PluginFile> plugin_files;
  std::vector<std::string> notes;
  std::vector<Path> unfinished;  ///< Folders that a follower has passed over for now.
};

/// A log folder or an event file.
struct LogInput {
  Path name;      ///< As it was given.
  Path location;  ///< Anchored.
};
std::vector<LogInput> log_inputs(const std::vector<Path>& paths);

enum class Purpose { ReadOnce, Follow };

/// Searches folders for runs, and takes a file as a run of its own. To read once, it throws
/// NotFound for a path that is missing or has no log, and for a pattern that matches no run.
FoundLogs find_logs(const std::vector<LogInput>& paths, const LogOptions& options,
                    Purpose purpose = Purpose::ReadOnce);

/// Throws NotFound if it is missing. "-" is stdin.
storage::FileStatus status_of_log(const Path& path);

/// Whether one of LogFilter's lists takes `name`.
bool is_selected(const std::vector<std::string>& patterns, std::string_view name);

/// Throws NotFound if one of `patterns` matches none of `names`. `noun` says what they name.
void require_matches(const std::vector<std::string>& patterns, std::vector<std::string_view> names,
                     std::string_view noun);

/// Spots a run that a link, such as "latest", has given a second name.
class DuplicateRuns {
 public:
  /// Whether an earlier call had the same folder; if so, adds a note that it counts once.
  bool repeats(const Run& run, std::vector<std::string>& notes);

 private:
  std::map<storage::FileId, std::string> names_;
};

/// The run `inner` within the run `outer`; either may be ".".
std::string joined_run_name(const std::string& outer, const std::string& inner);

}  // namespace tfkeep::events
