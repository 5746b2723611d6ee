#pragma once

// The state file lists only the checkpoints of whoever saved last. So that managers forget none of
// theirs, `checkpoint.metrics` beside it records those of every manager, with their metrics.
//
// A checkpoint starts Listed, and ages into Held or Preserved. The ledger is written before the
// state file and before any deletion, and forgets a checkpoint only once its files are gone. So
// after a crash the next save knows what is left to delete.

#include <tfkeep/checkpoint_state.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "storage/store.h"

namespace tfkeep::tensor_bundle {

/// The checkpoints that managers have saved under one checkpoint_name.
struct CheckpointSeries {
  enum class Standing {
    Listed,     ///< Among the newest.
    Held,       ///< Aged out: it is deleted as soon as it is not among the best.
    Preserved,  ///< Never deleted. It is on record only for its metric.
  };
  struct Entry {
    Path prefix;
    Standing standing = Standing::Listed;
    double time = 0;
    std::optional<double> metric;
  };

  std::size_t keep_best = 0;
  bool higher_is_better = false;
  /// The time of the last checkpoint that keep_checkpoint_every_n_hours preserved.
  double preserved_until = 0;
  std::vector<Entry> entries;  ///< Oldest first.

  [[nodiscard]] Entry* find(const Path& prefix);
  /// Lists `prefix` as the newest. It keeps any metric that it had.
  Entry& list(const Path& prefix, double time);

  /// Oldest first.
  [[nodiscard]] std::vector<CheckpointState::Entry> listed() const;
  /// Up to keep_best that exist, best first. Of equals the older wins; NaN never does.
  [[nodiscard]] std::vector<Path> best() const;
};

class Ledger {
 public:
  /// Reads the folder's ledger, and brings it up to date with `state`, which TensorFlow's manager
  /// may have written since.
  Ledger(Path folder, const std::optional<CheckpointState>& state);

  /// By checkpoint_name.
  std::map<std::string, CheckpointSeries> series;

  /// The series that has `prefix` on record, or null.
  [[nodiscard]] CheckpointSeries* owner_of(const Path& prefix);
  void forget(const Path& prefix);

  /// Durable. Does nothing if the file says the same already.
  void write(storage::FolderUpdate& update);

 private:
  void take_in(const CheckpointState& state);

  Path folder_;
  std::string on_disk_;  // Serialized.
};

}  // namespace tfkeep::tensor_bundle
