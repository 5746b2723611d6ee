#pragma once

#include <tfkeep/file.h>
#include <tfkeep/log_repair.h>

#include <functional>

#include "base/bytes.h"

namespace tfkeep::events {

/// Passes each record of a file that is intact, and an Event that TensorBoard can read, to `keep`.
EventFileCheck salvage_events(std::shared_ptr<File> file, const std::function<void(Bytes)>& keep,
                              const Progress& progress = {});

}  // namespace tfkeep::events
