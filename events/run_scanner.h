#pragma once

#include <tfkeep/event_log.h>

#include <functional>
#include <string>
#include <vector>

namespace tfkeep {

/// The first reading of a run, which fills in all but its name. Series that the filter's steps
/// leave empty are there too, with no points. Returns notes; `on_read` is told of bytes as they are
/// read.
std::vector<std::string> scan_run(Run& run, const LogOptions& options,
                                  const std::function<void(std::uint64_t bytes)>& on_read);

}  // namespace tfkeep
