#include "cli/groups.h"

namespace tfkeep::cli {

void define_records(Command& program) {
  program.add("records", "Convert and read TFRecord datasets");
}

}  // namespace tfkeep::cli
