#pragma once

#include <tfkeep/tensor_catalog.h>
#include <tfkeep/tensor_source.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// Changes to a checkpoint, applied in the order of these fields. An object graph is rewritten to
/// match, so that TensorFlow still restores the result.
struct Edit {
  /// Gives each weight the values of its moving average. An error if there are none.
  bool use_ema = false;
  /// The `name` that tf.train.ExponentialMovingAverage was given.
  std::string ema_name = "ExponentialMovingAverage";
  /// Drops the optimizers' state, and never a weight.
  bool strip_optimizer = false;
  /// The object graph and the save counter stay unless they are excluded by name.
  NameFilter filter;
  /// A float dtype for the float weights and slots. Bookkeeping, the optimizers' scalars and the
  /// scales of quantized integers keep theirs. A quantized float is an error, and so is reading a
  /// value that would overflow.
  std::optional<DType> cast;
  /// Names each tensor after its variable, where that name is unique, and drops the object graph.
  bool readable_names = false;

  /// Replaces a name, or the scope that names start with. Where there is an object graph, these are
  /// paths of attributes from its root, such as "model/encoder", and the edge is moved.
  struct Rename {
    std::string from;
    std::string to;
  };
  std::vector<Rename> renames;
};

struct EditedCheckpoint {
  /// Computed from the original as it is read; pass it to save_tensors().
  std::shared_ptr<const TensorSource> tensors;

  /// What became of each tensor of the original, in its order. `tensors` keeps both alive.
  struct Fate {
    const TensorInfo* original;
    Role role;
    const TensorInfo* result = nullptr;  ///< Null if it was dropped.
    bool from_moving_average = false;
  };
  std::vector<Fate> fates;
  /// What the user should know.
  std::vector<std::string> notes;
};

EditedCheckpoint edit_checkpoint(const std::shared_ptr<const TensorSource>& source,
                                 const Edit& edit);

/// The newest of `sources`, with the mean of them all for each float weight that `filter` chooses,
/// accumulated in double as it is read. `weights` is empty for a plain mean; they are divided by
/// their sum. The newest is as for checkpoints_by_age(), and where that does not say, the last.
/// Throws InvalidArgument, naming it, if a chosen weight is quantized, is missing from one, or
/// differs in dtype or shape.
std::shared_ptr<const TensorSource> average_checkpoints(
    std::vector<std::shared_ptr<const TensorSource>> sources, std::vector<double> weights = {},
    const NameFilter& filter = {});

}  // namespace tfkeep
