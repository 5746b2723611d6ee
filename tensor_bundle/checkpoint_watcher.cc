#include <tfkeep/checkpoint_state.h>
#include <tfkeep/runtime.h>

#include <thread>
#include <utility>

#include "base/folder_lock.h"
#include "tensor_bundle/checkpoint_files.h"

namespace tfkeep {
namespace {

using Clock = std::chrono::steady_clock;

void pause_briefly() {
  throw_if_interrupted();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

}  // namespace

CheckpointWatcher::CheckpointWatcher(std::filesystem::path folder, WatchOptions options)
    : folder_(std::move(folder)), options_(std::move(options)) {}

std::optional<std::filesystem::path> CheckpointWatcher::next() {
  while (!last_version_.empty() && Clock::now() - last_returned_ < options_.min_interval)
    pause_briefly();
  for (Clock::time_point start = Clock::now();; pause_briefly()) {
    if (auto latest = latest_checkpoint(folder_)) {
      // Waits out a save in progress, whose index passes through two versions.
      const FolderLock lock(folder_of(*latest));
      if (std::string version = version_of(*latest); !version.empty() && version != last_version_) {
        last_version_ = std::move(version);
        last_returned_ = Clock::now();
        return latest;
      }
    }
    if (options_.timeout && Clock::now() - start >= *options_.timeout) {
      if (!options_.give_up || options_.give_up()) return std::nullopt;
      start = Clock::now();
    }
  }
}

}  // namespace tfkeep
