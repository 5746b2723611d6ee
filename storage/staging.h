#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/block_writer.h"
#include "storage/local/workspace.h"

namespace tfkeep::storage {

/// The names of a set of shards, and the content of the index that refers to them.
struct ShardNaming {
  std::vector<std::string> shards;
  std::string index;
};

/// The shards of one save, on their way to their names. Errors name the destination.
class Staging {
 public:
  /// `destination` is the name that the user knows; the files get `permissions`.
  Staging(const std::filesystem::path& destination, unsigned permissions);

  /// See Workspace.
  [[nodiscard]] FolderLock lock_folder() const { return workspace_.lock_folder(); }

  /// Syncs the current shard, if any, and starts the next.
  void start_shard();
  void append(Bytes bytes, const BlockWriter::CopyVisitor& visit_copy = {});
  [[nodiscard]] std::uint64_t shard_size() const noexcept { return writer_ ? writer_->size() : 0; }
  [[nodiscard]] std::size_t shard_count() const noexcept { return shards_.size(); }
  /// Takes an existing file as the next shard, and leaves it in place.
  void adopt_shard(const std::filesystem::path& path);
  /// Syncs the last shard.
  void finish_shard();

  /// Makes the shards and `index` durable under their names, and removes those of the `old` files
  /// that are not among them. At every moment the index on disk is the old one or a new one, with
  /// all its shards.
  ///
  /// If the old index uses some of the names, give a `detour` with unused ones (any beyond the
  /// shard count become empty files): the set is published under those first, so that each switch
  /// is one rename. Without hard links it stays there.
  void publish(const std::filesystem::path& index, const ShardNaming& naming,
               const std::optional<ShardNaming>& detour, std::vector<std::string> old,
               const FolderLock& lock);
  /// Likewise for a single shard that needs no index.
  void publish_alone(const std::filesystem::path& path, bool replace,
                     const std::vector<std::string>& old, const FolderLock& lock);

 private:
  using Path = std::filesystem::path;

  Path write_synced(std::string_view content);
  void switch_to(const std::vector<Path>& shards, const std::vector<std::string>& names,
                 FileSet::Move index, const std::vector<std::string>& old, const FolderLock& lock);

  Workspace workspace_;
  unsigned permissions_;
  std::vector<Path> shards_;
  std::unique_ptr<File> shard_;
  std::unique_ptr<BlockWriter> writer_;
};

}  // namespace tfkeep::storage
