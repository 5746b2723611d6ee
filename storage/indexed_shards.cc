#include "storage/indexed_shards.h"

#include <algorithm>
#include <utility>

namespace tfkeep::storage {

IndexedShards::IndexedShards(const Path& name, const Path& predecessor, Naming naming)
    : name_(name),
      naming_(std::move(naming)),
      output_(begin_output({.form = Destination::Form::Files,
                            .path = name,
                            .predecessor = predecessor,
                            .has_tentative_names = naming_.names_for && !naming_.count,
                            .has_index = true})) {
  if (!naming_.count || is_local(name)) return;
  foreseen_count_ = unused_count_from(std::max<std::size_t>(*naming_.count, 1));
  foreseen_names_ = naming_.names_for(foreseen_count_);
}

void IndexedShards::start_shard() {
  finish_shard();
  const Path path =
      count() < foreseen_names_.size() ? folder_of(name_) / foreseen_names_[count()] : name_;
  numbers_.push_back(shard_.emplace(*output_, path).number());
}

void IndexedShards::finish_shard() {
  if (shard_) shard_->finish();
}

void IndexedShards::adopt_shard(const Path& path) {
  numbers_.push_back(output_->adopt(path, Output::Original::Stays));
}

std::size_t IndexedShards::unused_count_from(std::size_t count) const {
  const auto exists = [&](const std::string& name) { return is_file(folder_of(name_) / name); };
  while (std::ranges::any_of(naming_.names_for(count), exists)) ++count;
  return count;
}

std::vector<Plan::NewFile> IndexedShards::files_claiming(std::size_t claimed, const Index& index) {
  const FileNumber index_number =
      add_file(*output_, foreseen_names_.empty() ? name_ : index.path, index.content_for(claimed));
  std::vector<Plan::NewFile> files;
  for (const std::string& name : naming_.names_for(claimed)) {
    const std::size_t shard = files.size();
    files.push_back({shard < count() ? numbers_[shard] : add_file(*output_, name_, ""), name});
  }
  files.push_back({index_number, index.path.filename()});
  return files;
}

void IndexedShards::commit(const Index& index, const std::function<std::vector<Path>()>& find_old) {
  finish_shard();
  Plan plan{.existing = Existing::Replace};
  if (is_local(name_)) plan.files = files_claiming(count(), index);
  output_->commit([&] {
    plan.obsolete = find_old();
    if (!is_local(name_)) {
      plan.files = files_claiming(unused_count_from(std::max(count(), foreseen_count_)), index);
    } else if (index.old_one_uses_count()) {
      plan.interim = files_claiming(count() + 1, index);
    }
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
