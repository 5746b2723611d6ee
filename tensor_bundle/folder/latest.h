#pragma once

// Which checkpoint of a folder counts as the latest, while others save into it and delete from it.

#include <tfkeep/checkpoint_state.h>

#include <optional>
#include <vector>

#include "base/paths.h"

namespace tfkeep::tensor_bundle {

/// What the state file calls the latest, whether or not it exists. A manager changes that before it
/// deletes the checkpoint, so a reader that finds one gone can tell whether to look again.
std::optional<Path> recorded_latest(const Path& folder);

/// The latest, and then those that were listed before it, newest first. Any after it were rolled
/// back by hand.
std::vector<Path> newest_first(const CheckpointState& state);

}  // namespace tfkeep::tensor_bundle
