// Linked into a copy of the command. It serves "mem://bucket/" from memory, which it fills from the
// folder $TFKEEP_BUCKET at the start and writes back to that folder at the end.

#include <chrono>
#include <cstdlib>
#include <fstream>

#include "storage/store.h"
#include "tests/support/memory_service.h"

namespace tfkeep::test {
namespace {

namespace fs = std::filesystem;

class MirroredBucket {
 public:
  MirroredBucket() {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
      if (!entry.is_regular_file()) continue;
      const auto written = std::chrono::file_clock::to_sys(entry.last_write_time());
      service_.objects[entry.path().lexically_relative(folder_)] = {
          storage::read_file(entry, UINT32_MAX),
          {entry.file_size(), std::chrono::duration<double>(written.time_since_epoch()).count(),
           "0"}};
    }
  }

  ~MirroredBucket() {
    fs::remove_all(folder_);
    for (const auto& [key, object] : service_.objects) {
      const fs::path path = folder_ / key;
      create_directories(path.parent_path());
      std::ofstream(path) << object.bytes;
    }
  }

 private:
  const fs::path folder_ = std::getenv("TFKEEP_BUCKET");
  MemoryService& service_ = MemoryService::get();
};

const MirroredBucket bucket;  // NOLINT(bugprone-throwing-static-initialization): a failed test

}  // namespace
}  // namespace tfkeep::test
