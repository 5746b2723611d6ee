#pragma once

#include <tfkeep/event_log.h>

#include <functional>
#include <string>
#include <vector>

namespace tfkeep::events {

/// Is told of bytes as they are read.
using OnRead = std::function<void(std::uint64_t bytes)>;

/// The first reading of a run, which fills in all but its name. Series that the filter's steps
/// leave empty are there too, with no points. A timeline that the run has already says where in its
/// files to begin. Returns notes.
std::vector<std::string> scan_run(Run& run, const LogOptions& options, const OnRead& on_read = {});

/// Corrects the series for what is known only after scan_run() and lend_restarts(): which points
/// are discarded, and the order of the files. Most runs need no further reading for that.
void settle_run(Run& run, const LogOptions& options);

}  // namespace tfkeep::events
