#pragma once

#include "cli/command.h"

namespace tfkeep::cli {

/// Each adds one group of verbs to the program.
void define_ckpt(Command& program);
void define_records(Command& program);
void define_events(Command& program);

}  // namespace tfkeep::cli
