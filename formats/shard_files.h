#pragma once

#include <tfkeep/error.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "base/file.h"

namespace tfkeep {

/// The data files of one checkpoint. They are opened at once, so that a reader keeps the version
/// that it began with while the checkpoint is replaced or deleted; past the number that a process
/// can afford to hold, they are opened for each use.
class ShardFiles {
 public:
  ShardFiles() = default;
  ShardFiles(std::size_t count, std::function<std::filesystem::path(std::size_t)> path_of);

  /// Throws Truncated if the shard is missing.
  [[nodiscard]] std::shared_ptr<const File> open(std::size_t shard) const;
  /// Throws Truncated unless the shard reaches to `end`, which `tensor` needs.
  void require(std::size_t shard, std::uint64_t end, std::string_view tensor) const;

 private:
  struct Held {
    std::shared_ptr<const File> file;
    std::uint64_t size = 0;
  };

  std::size_t count_ = 0;
  std::function<std::filesystem::path(std::size_t)> path_of_;
  std::vector<Held> held_;
};

/// What to tell a user whose checkpoint is damaged.
inline constexpr const char* checkpoint_remedy = "copy the checkpoint again, or use an earlier one";

}  // namespace tfkeep
