#include "storage/staging.h"

#include <tfkeep/runtime.h>

#include <set>
#include <utility>

#include "storage/output_file.h"

namespace tfkeep::storage {

Staging::Staging(const Path& destination, unsigned permissions)
    : workspace_(destination), permissions_(permissions) {}

void Staging::start_shard() {
  finish_shard();
  shards_.push_back(workspace_.fresh_path());
  workspace_.blaming_destination(
      [&] { shard_ = file_system().create(shards_.back(), permissions_); });
  writer_ = std::make_unique<BlockWriter>(*shard_, File::Cache::Bypass);
}

void Staging::append(Bytes bytes, const BlockWriter::CopyVisitor& visit_copy) {
  workspace_.blaming_destination([&] { writer_->append(bytes, visit_copy); });
}

void Staging::finish_shard() {
  if (!writer_) return;
  workspace_.blaming_destination([&] {
    writer_->flush();
    shard_->sync();
    shard_->close();
  });
  writer_.reset();
}

void Staging::adopt_shard(const Path& path) {
  finish_shard();
  const auto file = file_system().open(path);
  file->sync();
  const Path staged = workspace_.fresh_path();
  if (workspace_.blaming_destination([&] { return file_system().link(path, staged); }))
    return shards_.push_back(staged);
  start_shard();
  const Buffer buffer(std::size_t{1} << 20);
  while (const std::size_t count = file->read(buffer.bytes())) append(buffer.bytes().first(count));
}

Staging::Path Staging::write_synced(std::string_view content) {
  Path path = workspace_.fresh_path();
  const auto file = file_system().create(path, permissions_);
  file->write(bytes_of(content), File::Cache::Use);
  file->sync();
  file->close();
  return path;
}

void Staging::switch_to(const std::vector<Path>& shards, const std::vector<std::string>& names,
                        FileSet::Move index, const std::vector<std::string>& old,
                        const FolderLock& lock) {
  FileSet set{.existing = FileSystem::Existing::Replace};
  std::set<std::string> unused(old.begin(), old.end());
  for (std::size_t shard = 0; shard < names.size(); ++shard) {
    set.moves.push_back({shards[shard], names[shard]});
    unused.erase(names[shard]);
  }
  set.moves.push_back(std::move(index));
  set.obsolete.assign(unused.begin(), unused.end());
  workspace_.publish(std::move(set), lock);
}

void Staging::publish(const Path& index, const ShardNaming& naming,
                      const std::optional<ShardNaming>& detour, std::vector<std::string> old,
                      const FolderLock& lock) {
  finish_shard();
  workspace_.blaming_destination([&] {
    // All data is written before the first switch, so that a full disk changes nothing.
    const Path final_index = write_synced(naming.index);
    throw_if_interrupted();
    if (detour) {
      const Path detour_index = write_synced(detour->index);
      std::vector<Path> links;
      bool linked = true;
      for (const Path& shard : shards_) {
        links.push_back(workspace_.fresh_path());
        linked = linked && file_system().link(shard, links.back());
      }
      if (!linked) links = shards_;
      while (links.size() < detour->shards.size()) links.push_back(write_synced(""));
      switch_to(links, detour->shards, {detour_index, index.filename()}, old, lock);
      if (!linked) return;
      old = detour->shards;
    }
    switch_to(shards_, naming.shards, {final_index, index.filename()}, old, lock);
  });
}

void Staging::publish_alone(const Path& path, bool replace, const std::vector<std::string>& old,
                            const FolderLock& lock) {
  finish_shard();
  workspace_.publish({.moves = {{shards_.front(), path.filename()}},
                      .existing = replace_if(replace),
                      .obsolete = {old.begin(), old.end()}},
                     lock);
}

}  // namespace tfkeep::storage
