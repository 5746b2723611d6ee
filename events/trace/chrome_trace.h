#pragma once

#include <string_view>

#include "storage/output_file.h"

namespace tfkeep::events {

/// What write_chrome_trace() writes. Calls the file's commit().
void write_chrome_trace_to(storage::OutputFile file, std::string_view xspace);

}  // namespace tfkeep::events
