#pragma once

#include "cli/command.h"

namespace tfkeep::cli {

/// Each adds one verb, or one group of them, to the program.
void define_info(Command& program);
void define_ckpt(Command& program);
void define_records(Command& program);
void define_events(Command& program);
void define_config(Command& program);
void define_completion(Command& program);

}  // namespace tfkeep::cli
