#include "formats/shard_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tfkeep {

ShardFiles::ShardFiles(std::size_t count, std::function<std::filesystem::path(std::size_t)> path_of)
    : count_(count), path_of_(std::move(path_of)) {
  constexpr std::size_t most_held = 32;
  held_.resize(std::min(count, most_held));
  for (std::size_t shard = 0; shard < held_.size(); ++shard) {
    if (!is_file(path_of_(shard))) continue;  // The other shards can still be read.
    try {
      held_[shard].file = file_system().open(path_of_(shard));
      held_[shard].size = held_[shard].file->size().value_or(0);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::NotFound) throw;
    }
  }
}

std::shared_ptr<const File> ShardFiles::open(std::size_t shard) const {
  if (shard < held_.size() && held_[shard].file) return held_[shard].file;
  const std::filesystem::path path = path_of_(shard);
  if (!is_file(path)) {
    throw Error(ErrorCode::Truncated, Location{path},
                fmt::format("this data file is missing (the checkpoint has {})", count_),
                checkpoint_remedy);
  }
  return file_system().open(path);
}

void ShardFiles::require(std::size_t shard, std::uint64_t end, std::string_view tensor) const {
  if (shard < held_.size() && held_[shard].file && end <= held_[shard].size) return;
  const auto file = open(shard);
  const std::uint64_t size = file->size().value_or(0);
  if (end <= size) return;
  throw Error(
      ErrorCode::Truncated, Location{file->path(), size},
      fmt::format("the file ends here, but tensor {} reaches to byte {}", quote(tensor), end),
      checkpoint_remedy);
}

}  // namespace tfkeep
