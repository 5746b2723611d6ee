#pragma once

// Questions about checkpoints of any size, answered on all cores in bounded memory.

#include <tfkeep/histogram.h>
#include <tfkeep/statistics.h>
#include <tfkeep/tensor_catalog.h>
#include <tfkeep/tensor_source.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tfkeep {

struct TensorStatistics {
  const TensorInfo* tensor;
  Statistics statistics;
  /// Of the finite values, in buckets of equal width. One bucket if they are all equal, and none if
  /// there are none.
  Histogram histogram;
};

/// For each of `tensors` that holds numbers. The histogram takes a second pass; 0 buckets omits it.
/// With `damage`, a tensor that cannot be read is added to it and left out, instead of thrown.
std::vector<TensorStatistics> tensor_statistics(const TensorSource& source,
                                                const std::vector<const TensorInfo*>& tensors,
                                                std::size_t buckets = 10,
                                                const Progress& progress = {},
                                                std::vector<Damage>* damage = nullptr);

struct TensorDifference {
  /// Null if the tensor was added, or removed.
  const TensorInfo* before = nullptr;
  const TensorInfo* after = nullptr;
  /// Absent unless both exist with one shape.
  std::optional<Change> change;

  /// Its key, or the earlier one if it has two.
  [[nodiscard]] const std::string& name() const {
    return (before != nullptr ? before : after)->name;
  }
  [[nodiscard]] bool retyped() const {
    return before != nullptr && after != nullptr && before->dtype != after->dtype;
  }
};

struct DiffOptions {
  Tolerance tolerance;
  /// Whether tensors of different dtypes count as equal if their values do.
  bool ignore_dtype = false;
  NameFilter filter;
  Progress progress;
};

/// How a checkpoint's tensors were paired with those of a SavedModel, whose keys differ.
struct ModelPairing {
  /// The paths of the two objects that are the model, before and after; "" is the root. Absent if
  /// the variables' own names decided.
  std::optional<std::pair<std::string, std::string>> objects;
  /// What only one side has and is no weight, such as optimizer state. These are no differences.
  std::vector<TensorDifference> passed_over;
};

struct CheckpointDiff {
  /// In order of name, with "layer_2" before "layer_10"; none for tensors that are equal within the
  /// tolerance.
  std::vector<TensorDifference> differences;
  std::size_t equal_count = 0;
  /// Over all tensors that could be compared, equal ones too. Its sums are of the float weights.
  Change overall;
  /// Absent if the tensors were paired by key.
  std::optional<ModelPairing> pairing;
};

/// Pairs tensors by key. If one side is a SavedModel, it pairs them by their paths in the object
/// graphs, or else by the variables' names, and throws InvalidArgument if several pairings fit.
/// `damage` is as for tensor_statistics(). Such a tensor is neither equal nor a difference.
CheckpointDiff diff_checkpoints(const TensorSource& before, const TensorSource& after,
                                const DiffOptions& options = {},
                                std::vector<Damage>* damage = nullptr);

struct SavedCheckpoint {
  std::filesystem::path path;
  /// From the state file, or else the file's own; absent if the checkpoint is gone.
  std::optional<double> time;
  /// The number in its name, if just one counts its run.
  std::optional<std::int64_t> number;
  /// Its place in the state file's list.
  std::optional<std::size_t> place;
  /// See stored_step().
  std::optional<std::int64_t> step;
  /// The end of `path` that tells it from the others, such as "checkpoint-500/model.safetensors".
  std::string name;
};

/// The checkpoints of every format in a folder, and any that its state file lists, by name. None is
/// opened, so none has its step.
std::vector<SavedCheckpoint> saved_checkpoints(const std::filesystem::path& folder);

/// The same, and those of its subfolders unless it has a run of its own, oldest first: by their
/// stored steps, then by the state file's list, and then by their times and the numbers in their
/// names, which must not disagree. A run is the checkpoints whose names differ only in numbers. If
/// the order is known only among names with the same first word, one such group follows the other.
/// Throws InvalidArgument if not even that is.
std::vector<SavedCheckpoint> checkpoints_by_age(const std::filesystem::path& folder);

/// The newest `count` of the folder's run that exist, oldest first. Throws NotFound if there are
/// fewer, and InvalidArgument if it is not known which run is meant or which are the newest.
std::vector<std::filesystem::path> last_checkpoints(const std::filesystem::path& folder,
                                                    std::size_t count);

/// A weight that runs away, at the first checkpoint that shows its growth. The norms are of the
/// finite values, and good to five digits.
struct Growth {
  std::string key;
  std::string name;  ///< See TensorCatalog::Entry::best_name().
  /// How far back in the history `norm_before` is: 1, unless it could not be read there.
  std::size_t checkpoints_back = 1;
  double norm_before = 0;
  double norm = 0;
  double largest_norm = 0;  ///< In the whole run.
  /// How many times larger it is than ever before, or than the median matrix was, if that is less.
  double excess = 0;
};

struct HistoryEntry {
  SavedCheckpoint checkpoint;
  /// The counter inside it, if any.
  std::optional<std::int64_t> step;
  std::uint64_t bytes = 0;
  bool has_checksums = true;
  /// The first reason why it cannot be restored; absent if it is sound.
  std::optional<Error> fault;
  /// The keys of the tensors that hold a NaN, and of those that hold an infinity.
  std::vector<std::string> with_nan;
  std::vector<std::string> with_infinity;
  /// The weights among those that had none in the checkpoint before, unlike a mask or a
  /// placeholder.
  std::vector<std::string> turned_nan;
  std::vector<std::string> turned_infinite;
  /// Of the tensor asked for, if it is there and readable.
  std::optional<Statistics> followed;
  /// Of the finite values of all float weights together. Absent if there are none, or at a fault.
  std::optional<double> norm;
  /// The weights that begin to run away here, by their excess, the largest first. The manual has
  /// the rule.
  std::vector<Growth> growing;
  /// In a run's last entry: the matrix that has grown most since its first, however slowly.
  std::optional<Growth> most_grown;

  [[nodiscard]] std::optional<std::int64_t> step_or_number() const {
    return step ? step : checkpoint.number;
  }
};

/// Reads every checkpoint in a folder once. `follow` names a tensor as TensorCatalog::resolve()
/// takes it; it is an error if no checkpoint has it.
std::vector<HistoryEntry> checkpoint_history(const std::filesystem::path& folder,
                                             const std::optional<std::string>& follow = {},
                                             const Progress& progress = {});
/// The same for these checkpoints: by age if they are of one run whose order is known, and
/// otherwise in this order.
std::vector<HistoryEntry> history_of(const std::vector<std::filesystem::path>& checkpoints,
                                     const std::optional<std::string>& follow = {},
                                     const Progress& progress = {});

}  // namespace tfkeep
