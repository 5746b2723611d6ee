#include "cli/groups.h"

namespace tfkeep::cli {

void define_ckpt(Command& program) { program.add("ckpt", "Inspect, verify and edit checkpoints"); }

}  // namespace tfkeep::cli
