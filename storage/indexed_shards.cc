#include "storage/indexed_shards.h"

#include <utility>

namespace tfkeep::storage {

IndexedShards::IndexedShards(const Path& name, const Path& predecessor)
    : name_(name), output_(begin_output({Destination::Form::Files, name, predecessor})) {}

void IndexedShards::start_shard() {
  finish_shard();
  numbers_.push_back(shard_.emplace(*output_, name_).number());
}

void IndexedShards::finish_shard() {
  if (shard_) shard_->finish();
}

void IndexedShards::adopt_shard(const Path& path) {
  numbers_.push_back(output_->adopt(path, Output::Original::Stays));
}

std::vector<Plan::NewFile> IndexedShards::named(const ShardNaming& naming, Plan::NewFile index) {
  std::vector<Plan::NewFile> files;
  for (const std::string& name : naming.shards) {
    const std::size_t shard = files.size();
    files.push_back({shard < count() ? numbers_[shard] : add_file(*output_, name_, ""), name});
  }
  files.push_back(std::move(index));
  return files;
}

void IndexedShards::commit(const Path& index, const ShardNaming& naming,
                           const std::function<Old()>& find_old) {
  finish_shard();
  const auto add_index = [&](const ShardNaming& content) {
    return Plan::NewFile{add_file(*output_, name_, content.index), index.filename()};
  };
  const std::vector<Plan::NewFile> files = named(naming, add_index(naming));
  output_->commit([&] {
    Old old = find_old();
    Plan plan{.files = files, .existing = Existing::Replace, .obsolete = std::move(old.files)};
    if (old.free_naming) plan.interim = named(*old.free_naming, add_index(*old.free_naming));
    return plan;
  });
}

void IndexedShards::commit_alone(Existing existing,
                                 const std::function<std::vector<Path>()>& find_old) {
  finish_shard();
  output_->commit([&] {
    return Plan{
        .files = {{numbers_[0], name_.filename()}}, .existing = existing, .obsolete = find_old()};
  });
}

}  // namespace tfkeep::storage
