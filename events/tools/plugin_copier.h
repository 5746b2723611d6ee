#pragma once

#include <tfkeep/event_log.h>

#include <map>
#include <string>
#include <vector>

#include "events/tools/log_folder.h"

namespace tfkeep::events {

/// Carries the files of the profiler and the projector along into a copy of their log.
class PluginCopier {
 public:
  explicit PluginCopier(LogFolder& output) : output_(output) {}

  /// Copies `file` into the output's run `run`. A projector's configuration takes the files that
  /// it names along. Several runs' files may go to one.
  void copy(const PluginFile& file, std::string_view run);

  /// Writes the configurations, and returns notes for the user.
  std::vector<std::string> finish();

 private:
  void copy_projector(const PluginFile& file, const Path& folder);
  void copy_checkpoint(const Path& from, const Path& to, Path prefix);
  void copy_named(const Path& from, const Path& to);

  LogFolder& output_;
  std::map<Path, std::string> configs_;  // By the folder that they go in.
  std::vector<std::string> notes_;
};

}  // namespace tfkeep::events
