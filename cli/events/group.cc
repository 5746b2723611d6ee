#include "cli/groups.h"

namespace tfkeep::cli {

void define_events(Command& program) { program.add("events", "Read and write TensorBoard logs"); }

}  // namespace tfkeep::cli
