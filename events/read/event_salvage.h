#pragma once

#include <tfkeep/log_repair.h>

#include <functional>

#include "base/bytes.h"

namespace tfkeep::events {

/// Passes each record of a file that is intact, and an Event that TensorBoard can read, to `keep`.
EventFileCheck salvage_events(const std::filesystem::path& path,
                              const std::function<void(Bytes)>& keep);

}  // namespace tfkeep::events
