#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/output_file.h"

namespace tfkeep::storage {

/// The names of a set of shards, and the content of the index that refers to them.
struct ShardNaming {
  std::vector<std::string> shards;
  std::string index;
};

/// The data files of a checkpoint, written one after another into an Output.
class IndexedShards {
 public:
  /// `name` is what errors call the checkpoint. For `predecessor`, see Destination.
  IndexedShards(const Path& name, const Path& predecessor);

  void start_shard();
  /// The shard that was started last.
  [[nodiscard]] OutputFile& shard() { return *shard_; }
  [[nodiscard]] std::size_t count() const noexcept { return numbers_.size(); }
  /// Takes an existing file as the next shard, and leaves it in place.
  void adopt_shard(const Path& path);

  /// What the folder holds at the moment of the commit.
  struct Old {
    std::vector<Path> files;
    /// Give it if the old index uses some of the new names: see Plan::interim. Any shards beyond
    /// count() become empty files.
    std::optional<ShardNaming> free_naming;
  };
  /// At every moment the index is the old one or a new one, with all its shards.
  void commit(const Path& index, const ShardNaming& naming, const std::function<Old()>& find_old);
  /// For a single shard that takes the checkpoint's name, and needs no index.
  void commit_alone(Existing existing, const std::function<std::vector<Path>()>& find_old);

 private:
  void finish_shard();
  std::vector<Plan::NewFile> named(const ShardNaming& naming, Plan::NewFile index);

  Path name_;
  std::unique_ptr<Output> output_;
  std::vector<FileNumber> numbers_;
  std::optional<OutputFile> shard_;
};

}  // namespace tfkeep::storage
