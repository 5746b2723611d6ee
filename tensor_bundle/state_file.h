#pragma once

// Writing the state file, and the file of metrics that tfkeep keeps beside it.

#include <tfkeep/checkpoint_state.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/folder_lock.h"

namespace tfkeep {

/// `prefix` relative to `folder`, if it lies inside it once symbolic links are followed.
std::optional<std::filesystem::path> inside(const std::filesystem::path& folder,
                                            const std::filesystem::path& prefix);

/// Durable. Prefixes inside the folder are written relative to it, so that it can be moved.
void write_checkpoint_state(const std::filesystem::path& folder, const CheckpointState& state,
                            const FolderLock& lock);

struct CheckpointMetrics {
  struct Entry {
    std::filesystem::path prefix;
    double metric = 0;
    /// It has left the state file, and only being among the best keeps it on disk.
    bool held = false;

    bool operator==(const Entry&) const = default;
  };
  std::size_t keep_best = 0;
  bool higher_is_better = false;
  std::vector<Entry> entries;  ///< Oldest first.

  /// The default if the folder has no such file.
  static CheckpointMetrics read(const std::filesystem::path& folder);
  void write(const std::filesystem::path& folder, const FolderLock& lock) const;

  /// Up to keep_best that exist, best first. Of equals the older wins; NaN never does.
  [[nodiscard]] std::vector<std::filesystem::path> best() const;

  bool operator==(const CheckpointMetrics&) const = default;
};

}  // namespace tfkeep
