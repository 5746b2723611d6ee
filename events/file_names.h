#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/file_formats.h"

namespace tfkeep::events {

inline constexpr std::string_view projector_config_name = "projector_config.pbtxt";

/// "events.out.tfevents.<ten digits of seconds>.<rest>".
std::string event_file_name(std::int64_t seconds, std::string_view rest);

/// A name that is unique to this call, and sorts after those of earlier writers in `folder`.
std::string next_event_file_name(const Path& folder, std::string_view suffix);

/// Where a run of this name goes in a log folder. No name leads outside.
Path folder_of_run(Path log_folder, std::string_view run);

/// How the name of each run starts in which add_scalars() logs a curve of `tag`.
std::string curve_run_start(std::string tag);

std::string host_name();

/// Users' text as one file name, which differs for different text and cannot leave its folder.
std::string escaped_file_name(std::string_view text);

}  // namespace tfkeep::events
