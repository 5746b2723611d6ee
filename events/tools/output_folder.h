#pragma once

#include <tfkeep/event_log.h>

#include <filesystem>
#include <span>
#include <string_view>

#include "storage/staged_folder.h"

namespace tfkeep::events {

/// The one name of the event files that conversions write. It sorts before any writer's.
inline constexpr std::string_view converted_file_name = "events.out.tfevents.0000000000.tfkeep";

/// A staged folder of runs.
class OutputFolder : public storage::StagedFolder {
 public:
  OutputFolder(const Path& target, bool replace, std::string kind = "log")
      : storage::StagedFolder(target, replace, std::move(kind)) {}

  /// `options`, but leaving out this folder, which may lie inside an input.
  [[nodiscard]] LogOptions excluded_from(LogOptions options) const {
    options.excluded = target();
    return options;
  }

  /// Where a run's files go until the commit. No name leads outside.
  [[nodiscard]] Path folder_of_run(std::string_view run) const;

  /// Where to write a run's event file, so that TensorBoard sees it only after the commit.
  [[nodiscard]] Path event_file(std::string_view run, const Path& name = converted_file_name) {
    return disguised(folder_of_run(run) / name);
  }

  /// commit() for a log, which must not be mixed with another: event files that an earlier
  /// conversion left are removed, and any others are a reason to refuse. So is a file of `inputs`.
  void commit_log(std::span<const Run> inputs);
};

}  // namespace tfkeep::events
