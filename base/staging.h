#pragma once

#include <tfkeep/error.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/block_writer.h"
#include "base/file.h"

namespace tfkeep {

/// Keeps other threads and processes from changing a folder's checkpoints. Waits for its turn.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);

 private:
  std::unique_ptr<File> folder_;
};

/// The names of a set of shards, and the content of the index that refers to them.
struct ShardNaming {
  std::vector<std::string> shards;
  std::string index;
};

/// A hidden folder in which the shards of one save are prepared, beside their destination.
/// A lock tells it from the leftovers of a killed save. Errors name the destination.
class Staging {
 public:
  /// `destination` is the name that the user knows; the files get `permissions`. Until the folder
  /// holds its own lock it would look like a killed save's, hence `lock`.
  Staging(std::filesystem::path destination, unsigned permissions, const FolderLock& lock);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  [[nodiscard]] const std::filesystem::path& folder() const noexcept { return folder_; }

  /// Syncs the current shard, if any, and starts the next.
  void start_shard();
  void append(Bytes bytes);
  [[nodiscard]] std::uint64_t shard_size() const noexcept { return writer_ ? writer_->size() : 0; }
  [[nodiscard]] std::size_t shard_count() const noexcept { return shard_count_; }
  /// Takes an existing file as the next shard, and leaves it in place.
  void adopt_shard(const std::filesystem::path& path);
  /// Syncs the last shard.
  void finish_shard();

  /// Makes the shards and `index` durable under their names. At every moment the index on disk is
  /// the old one or a new one, with all its shards. Hold a FolderLock around it.
  ///
  /// If the old index uses some of the names, give a `detour` with unused ones (any beyond the
  /// shard count become empty files): the set is published under those first, so that each switch
  /// is one rename. Without hard links it stays there. Returns the shard names now in use.
  std::vector<std::string> publish(const std::filesystem::path& index, const ShardNaming& naming,
                                   const std::optional<ShardNaming>& detour);

  /// Removes what killed saves left in `folder`, never what a live one is using. `clear_shards` is
  /// told each one's destination, to remove shards that it had already moved there.
  static void clear_leftovers(
      const std::filesystem::path& folder, const FolderLock& lock,
      const std::function<void(const std::filesystem::path&)>& clear_shards);

 private:
  template <class Action>
  auto blaming_destination(Action action);
  std::filesystem::path write_synced(const std::string& name, std::string_view content);
  void switch_to(const std::filesystem::path& index, const std::filesystem::path& staged_index,
                 const std::vector<std::string>& names, const std::string& staged_prefix);

  std::filesystem::path destination_;
  unsigned permissions_;
  std::filesystem::path folder_;
  std::unique_ptr<File> lock_;
  std::unique_ptr<File> shard_;
  std::unique_ptr<BlockWriter> writer_;
  std::size_t shard_count_ = 0;
};

}  // namespace tfkeep
