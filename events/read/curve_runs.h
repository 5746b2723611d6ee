#pragma once

#include <tfkeep/event_log.h>

#include <vector>

namespace tfkeep::events {

/// add_scalars() logs each curve as a run below its writer's, and a restart is not noted in those.
/// Gives such scanned `runs` their writer's restarts. A writer among the `unselected` runs is
/// scanned for that. Both lists are by name.
void lend_restarts(std::vector<Run>& runs, std::vector<Run> unselected);

}  // namespace tfkeep::events
