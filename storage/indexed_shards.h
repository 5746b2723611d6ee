#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/output_file.h"

namespace tfkeep::storage {

/// The data files of a checkpoint, written one after another into an Output. Their names hold their
/// count, and the old checkpoint needs its names until the new index is in place. So the new files
/// may have to claim a higher count: on a disk for a moment, and in a bucket for good.
class IndexedShards {
 public:
  struct Naming {
    /// The files of a checkpoint that claims `count`. Any beyond those written are left empty.
    std::function<std::vector<std::string>(std::size_t count)> names_for;
    /// How many will be written, if that is known. It spares a bucket a copy of each.
    std::optional<std::size_t> count;
  };

  /// `name` is what errors call the checkpoint. For `predecessor`, see Destination. Without a
  /// `naming` there is one shard, for commit_alone().
  IndexedShards(const Path& name, const Path& predecessor, Naming naming);

  void start_shard();
  /// The shard that was started last.
  [[nodiscard]] OutputFile& shard() { return *shard_; }
  [[nodiscard]] std::size_t count() const noexcept { return numbers_.size(); }
  /// Takes an existing file as the next shard, and leaves it in place.
  void adopt_shard(const Path& path);

  struct Index {
    Path path;
    std::function<std::string(std::size_t count)> content_for;
    /// Whether the index that is there now refers to the names for count().
    std::function<bool()> old_one_uses_count;
  };
  /// At every moment the index is the old one or a new one, with all its shards. `find_old` lists
  /// the old checkpoint's files, at the moment of the commit.
  void commit(const Index& index, const std::function<std::vector<Path>()>& find_old);
  /// For a single shard that takes the checkpoint's name, and needs no index.
  void commit_alone(Existing existing, const std::function<std::vector<Path>()>& find_old);

 private:
  void finish_shard();
  [[nodiscard]] std::size_t unused_count_from(std::size_t count) const;
  std::vector<Plan::NewFile> files_claiming(std::size_t claimed, const Index& index);

  Path name_;
  Naming naming_;
  std::size_t foreseen_count_ = 0;  ///< What a bucket's uploads are named for.
  std::vector<std::string> foreseen_names_;
  std::unique_ptr<Output> output_;
  std::vector<FileNumber> numbers_;
  std::optional<OutputFile> shard_;
};

}  // namespace tfkeep::storage
