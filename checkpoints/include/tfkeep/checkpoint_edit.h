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
  /// Gives each tensor the values of the one here that has its key or its readable name. Floats are
  /// cast to fit; any other difference in dtype or shape is an error. So is a weight without a
  /// value beside an unused one of its size, which is what a wrong name leaves.
  std::shared_ptr<const TensorSource> set_from;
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
  /// Each replaces all matches of a regular expression in RE2's syntax; `to` may hold \1. An object
  /// graph cannot follow these, so they need `readable_names` where there is one.
  std::vector<Rename> regex_renames;

  // These patterns are as a NameFilter's. One that matches no original name may match new ones.

  /// As `cast`, for some tensors. It overrules that, and the last that matches decides.
  struct Cast {
    std::string pattern;
    DType dtype;
  };
  std::vector<Cast> casts;
  /// Orders the axes of the matching tensors that have this many, as numpy.transpose does. Without
  /// `axes` it swaps a matrix's. A tensor of two axes or more that is matched and left is an error.
  struct Transpose {
    std::string pattern;
    std::vector<std::size_t> axes;
  };
  std::vector<Transpose> transposes;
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
    bool is_set = false;  ///< From Edit::set_from.
    bool is_transposed = false;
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
