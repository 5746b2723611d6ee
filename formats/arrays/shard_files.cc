#include "formats/arrays/shard_files.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <atomic>
#include <utility>

#include "base/text.h"
#include "storage/paths.h"

namespace tfkeep::formats {
namespace {

std::atomic<std::size_t> files_held{0};

/// All readers together take a quarter of the process's descriptors, but each may hold a few.
bool can_hold(std::size_t shard) {
  constexpr std::size_t always_held = 4;
  rlimit limit{};
  return shard < always_held ||
         (getrlimit(RLIMIT_NOFILE, &limit) == 0 && files_held < limit.rlim_cur / 4);
}

std::shared_ptr<const File> hold(std::unique_ptr<File> file) {
  ++files_held;
  return {file.release(), [](const File* held) {
            delete held;
            --files_held;
          }};
}

}  // namespace

ShardFiles::ShardFiles(std::size_t count, std::function<Path(std::size_t)> path_of)
    : path_of_(std::move(path_of)), shards_(count) {
  for (std::size_t shard = 0; shard < count; ++shard) {
    const storage::FileStatus status = storage::status_of(path_of_(shard));
    if (status.kind != storage::FileKind::Regular) continue;  // The other shards can still be read.
    if (!can_hold(shard) && storage::is_local(path_of_(shard))) {
      shards_[shard] = {.location = storage::anchored(path_of_(shard)),
                        .version = storage::file_version(path_of_(shard), status),
                        .size = status.size};
      continue;
    }
    try {
      shards_[shard].held = hold(storage::open_file(path_of_(shard)));
      shards_[shard].size = shards_[shard].held->size().value_or(0);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::NotFound) throw;
    }
  }
}

std::shared_ptr<const File> ShardFiles::open(std::size_t shard) const {
  const Shard& first_seen = shards_.at(shard);
  if (first_seen.held) return first_seen.held;
  if (first_seen.version.empty() || !storage::is_file(first_seen.location)) {
    storage::throw_if_denied(path_of_(shard));
    throw Error(ErrorCode::Truncated, Location{path_of_(shard)},
                fmt::format("this data file is missing (the checkpoint has {})", shards_.size()),
                checkpoint_remedy);
  }
  return storage::open_input(first_seen.location, first_seen.version);
}

void ShardFiles::require(std::size_t shard, std::uint64_t end, std::string_view tensor) const {
  if (shards_.at(shard).held && end <= shards_[shard].size) return;
  const auto file = open(shard);
  const std::uint64_t size = file->size().value_or(0);
  if (end <= size) return;
  throw Error(
      ErrorCode::Truncated, Location{file->path(), size},
      fmt::format("the file ends here, but tensor {} reaches to byte {}", quote(tensor), end),
      checkpoint_remedy);
}

std::unique_ptr<TensorSource> open_one_version(
    const Path& checkpoint, const std::function<std::string()>& version,
    const std::function<std::unique_ptr<TensorSource>()>& open) {
  constexpr int most_attempts = 100;
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const std::string before = version();
    try {
      std::unique_ptr<TensorSource> source = open();
      if (version() == before) return source;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Interrupted || version() == before) throw;
    }
  }
  throw Error(ErrorCode::Io, Location{checkpoint},
              "the checkpoint is replaced faster than it can be opened",
              "try again once it is saved less often");
}

}  // namespace tfkeep::formats
