#pragma once

#include <tfkeep/event_log.h>

#include <filesystem>
#include <string_view>

#include "base/file.h"

namespace tfkeep {

/// The one name of the event files that conversions write. It sorts before any writer's.
inline constexpr std::string_view converted_file_name = "events.out.tfevents.0000000000.tfkeep";

/// A folder of outputs that is whole or absent: it is filled under a temporary name, which is
/// removed unless it is committed.
class OutputFolder {
 public:
  using Path = std::filesystem::path;

  /// Throws AlreadyExists if `target` holds anything, unless `replace`.
  OutputFolder(const Path& target, bool replace);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// `options`, but leaving out this folder, which may lie inside an input.
  [[nodiscard]] LogOptions excluded_from(LogOptions options) const {
    options.excluded = target_;
    return options;
  }

  /// Where a run's files go until the commit. No name leads outside.
  [[nodiscard]] Path folder_of_run(std::string_view run) const;

  /// In a folder that exists, replaces files of the same names and leaves all others.
  void commit();
  /// commit() for a log, which must not be mixed with another: event files that an earlier
  /// conversion left are removed, and any others are a reason to refuse.
  void commit_log();

 private:
  Path target_;
  Path temporary_;
  bool replace_;
  bool fills_existing_;
};

}  // namespace tfkeep
