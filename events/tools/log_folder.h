#pragma once

#include <tfkeep/event_log.h>

#include <span>
#include <string_view>

#include "events/file_names.h"
#include "formats/file_formats.h"
#include "formats/record/record_stream.h"
#include "storage/output_folder.h"

namespace tfkeep::events {

/// The one name of the event files that conversions write. It sorts before any writer's.
inline constexpr std::string_view converted_file_name = "events.out.tfevents.0000000000.tfkeep";

/// An output folder of runs.
class LogFolder : public storage::OutputFolder {
 public:
  LogFolder(const Path& target, bool replace, std::string kind = "log")
      : storage::OutputFolder(target, replace, std::move(kind), formats::is_event_file_name) {}

  /// `options`, but leaving out this folder, which may lie inside an input.
  [[nodiscard]] LogOptions excluded_from(LogOptions options) const {
    options.excluded = target();
    return options;
  }

  /// The folder of a run's files, as a name in this output. None leads outside.
  [[nodiscard]] static Path place_of(std::string_view run) { return folder_of_run({}, run); }

  /// Starts an event file in the folder `place`.
  [[nodiscard]] std::unique_ptr<formats::RecordStream> add_event_file(
      const Path& place, const Path& name = converted_file_name) {
    return std::make_unique<formats::RecordStream>(add(place / name),
                                                   WriteOptions{.compression = Compression::None});
  }

  /// commit() for a log, which must not be mixed with another: event files that an earlier
  /// conversion left are removed, and any others are a reason to refuse. So is a file of `inputs`.
  void commit_log(std::span<const Run> inputs);
};

}  // namespace tfkeep::events
