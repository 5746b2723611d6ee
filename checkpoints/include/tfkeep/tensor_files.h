#pragma once

#include <tfkeep/checkpoint_state.h>
#include <tfkeep/tensor_source.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep {

/// Opens whatever load_checkpoint() does; a safetensors, Keras, PyTorch, .npz or .npy file; a set
/// of shards (by its index, any shard, or the folder); or a model folder. The content decides, not
/// the name. Throws Truncated if a set lacks a shard.
std::shared_ptr<const TensorSource> open_tensors(const std::filesystem::path& path);

struct PresentTensors {
  std::shared_ptr<const TensorSource> source;
  std::optional<Error> missing;  ///< What open_tensors() would have thrown.
};

/// Like open_tensors(), but opens what there is of an incomplete set, to look at it.
PresentTensors open_present_tensors(const std::filesystem::path& path);

struct Verification {
  /// Null if the damage keeps it from being opened; that one fault then names no tensor.
  std::shared_ptr<const TensorSource> source;
  std::vector<Damage> damage;
};

/// Opens and reads all of a checkpoint. Throws only if `path` is not one, or cannot be read.
Verification verify_tensors(const std::filesystem::path& path, const Progress& progress = {});

/// A CheckpointWatcher that also follows a folder without a state file, in any format, in the order
/// of last_checkpoints(). Such a checkpoint counts once it opens and has not changed for a second.
CheckpointWatcher watch_checkpoints(const std::filesystem::path& folder, WatchOptions options = {});

struct TensorFileOptions {
  bool replace = false;
  /// This many files of about equal size, as far as tensors go round. Not for .npz and .keras.
  std::size_t shard_count = 1;
  /// In place of that: the most bytes of tensors in a file.
  std::uint64_t max_shard_size = 0;
  /// Checks that the format can hold the tensors, and writes nothing.
  bool dry_run = false;
  Progress progress;
};

/// Streams `source` into a .safetensors, .npz, .weights.h5, .weights.json or .keras file; into a
/// model folder, if `path` ends in a slash; or else into a bundle with that prefix. The output is
/// whole or absent. It may replace the source's own files, unless an edit or an average would
/// thereby lose their values.
///
/// A dtype that the format lacks is widened without loss, and strings go into its metadata, so that
/// open_tensors() gives the original back; the result says so, a line for each kind. What cannot be
/// carried that way is Unsupported.
std::vector<std::string> save_tensors(const std::shared_ptr<const TensorSource>& source,
                                      const std::filesystem::path& path,
                                      const TensorFileOptions& options = {});

}  // namespace tfkeep
