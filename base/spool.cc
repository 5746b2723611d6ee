#include "base/spool.h"

#include <cstdlib>

#include "base/output_file.h"

namespace tfkeep {

Spool::Spool() {
  const char* folder = std::getenv("TMPDIR");
  const auto path = temporary_path_in(folder != nullptr && *folder != '\0' ? folder : "/tmp");
  writing_ = file_system().create(path, 0600);
  try {
    reading_ = file_system().open(path);
    file_system().remove(path);
  } catch (...) {
    discard(path);
    throw;
  }
}

}  // namespace tfkeep
