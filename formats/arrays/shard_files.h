#pragma once

#include <tfkeep/tensor_source.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "storage/store.h"

namespace tfkeep::formats {

/// The data files of one checkpoint. They are opened at once, so that a reader keeps the version
/// that it began with while the checkpoint is replaced or deleted. Past the number that a process
/// can afford to hold, they are opened for each use, and must not have changed.
class ShardFiles {
 public:
  ShardFiles() = default;
  ShardFiles(std::size_t count, std::function<Path(std::size_t)> path_of);

  /// Throws Truncated if the shard is missing, and Io if it is another file than at first.
  [[nodiscard]] std::shared_ptr<const File> open(std::size_t shard) const;
  /// Throws Truncated unless the shard reaches to `end`, which `tensor` needs.
  void require(std::size_t shard, std::uint64_t end, std::string_view tensor) const;

 private:
  struct Shard {
    std::shared_ptr<const File> held;
    Path location;        ///< Anchored, if it is not held.
    std::string version;  ///< Empty if it was missing.
    std::uint64_t size = 0;
  };

  std::function<Path(std::size_t)> path_of_;
  std::vector<Shard> shards_;
};

/// Opens a checkpoint of several files, and does so again if `version` changes meanwhile: a save
/// that lands between opening two files would pair those of two checkpoints.
std::unique_ptr<TensorSource> open_one_version(
    const Path& checkpoint, const std::function<std::string()>& version,
    const std::function<std::unique_ptr<TensorSource>()>& open);

/// What to tell a user whose checkpoint is damaged.
inline constexpr const char* checkpoint_remedy = "copy the checkpoint again, or use an earlier one";

}  // namespace tfkeep::formats
