#pragma once

#include <tfkeep/checkpoint_manager.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "tensor_bundle/state_file.h"

namespace tfkeep {

/// One change to which checkpoints a folder keeps. It holds the folder's lock while it lives.
class Retention {
 public:
  explicit Retention(std::filesystem::path folder);

  /// What the state file is to say afterwards; the caller sets it.
  CheckpointState state;
  /// As on disk, until the caller changes it.
  CheckpointMetrics metrics;

  /// Deletes `expired`, which the caller has taken out of `state`, and any checkpoints that are no
  /// longer among the best. Spares the best, and any outside the folder. They all stay on record
  /// until they are gone, so an interrupted sweep is completed by the next.
  PruneResult sweep(const std::vector<CheckpointState::Entry>& expired, bool dry_run = false);

 private:
  void write_metrics();

  std::filesystem::path folder_;
  FolderLock lock_;
  CheckpointMetrics metrics_on_disk_;
};

/// Why a checkpoint cannot be restored; nullopt if all of it verifies. A failure of the system,
/// which says nothing about the checkpoint, is thrown.
std::optional<Error> first_fault_in(const std::filesystem::path& prefix);

}  // namespace tfkeep
