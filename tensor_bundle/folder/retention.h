#pragma once

#include <tfkeep/checkpoint_manager.h>

#include <memory>
#include <optional>
#include <vector>

#include "tensor_bundle/folder/freshness.h"
#include "tensor_bundle/folder/ledger.h"
#include "tensor_bundle/folder/reservation.h"

namespace tfkeep::tensor_bundle {

/// One change to which checkpoints a folder keeps. Make it within Store::update().
class Retention {
  Path folder_;
  storage::FolderUpdate& update_;

 public:
  Retention(Path folder, storage::FolderUpdate& update);

  /// As on disk, until the caller changes them. A damaged state file counts as none.
  std::optional<CheckpointState> state;
  Ledger ledger;

  /// Writes both files, and then deletes those of the `expired` that nothing protects: not the
  /// best, those that are being saved again, or any outside the folder. The ledger lets go of each
  /// only once it is gone, so an interrupted sweep is completed by the next.
  PruneResult sweep(const std::vector<Path>& expired, bool dry_run = false);
};

/// What a manager adds to a save.
struct ManagedSave {
  ManagerOptions options;
  /// The series' preserved_until, if this is its first save.
  double preserved_until = 0;
  std::optional<double> metric;
};

/// Makes a checkpoint that is on disk the folder's latest. For a manager, lists it and applies
/// TensorFlow's rules of retention to that manager's own. Throws OutdatedCopy if newer values have
/// overtaken these.
void record_save(const Reservation& saved, const Freshness& freshness,
                 const std::optional<ManagedSave>& managed);

/// Opens a checkpoint and reads all of it. Returns null, and sets `fault`, if it cannot be
/// restored. A failure of the system, which says nothing about the checkpoint, is thrown.
std::unique_ptr<TensorSource> open_verified(const Path& prefix, std::optional<Error>& fault);

}  // namespace tfkeep::tensor_bundle
