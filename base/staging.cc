#include "base/staging.h"

#include <tfkeep/runtime.h>

#include <chrono>
#include <thread>
#include <utility>

#include "base/output_file.h"

namespace tfkeep {
namespace {

using Path = std::filesystem::path;
using Existing = FileSystem::Existing;

// Its content is the destination's name. A file, because NFS does not share a folder's locks.
constexpr const char* lock_name = "lock";
constexpr std::uint64_t longest_name = 4096;

void remove_staging(const Path& folder) {
  for (const std::string& name : file_system().list(folder)) {
    if (name != lock_name) file_system().remove(folder / name);
  }
  file_system().remove(folder / lock_name);
  file_system().remove(folder);
}

void discard_staging(const Path& folder) noexcept {
  try {
    remove_staging(folder);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a later save clears it
  }
}

}  // namespace

FolderLock::FolderLock(const Path& folder) : folder_(file_system().open(folder)) {
  while (folder_->try_lock(File::Lock::Exclusive) == File::LockResult::Busy) {
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

template <class Action>
auto Staging::blaming_destination(Action action) {
  try {
    return action();
  } catch (const Error& error) {
    const bool ours = error.path() == folder_ || error.path().parent_path() == folder_;
    if (ours) throw error.at(Location{destination_});
    throw;
  }
}

Staging::Staging(Path destination, unsigned permissions, const FolderLock& /*lock*/)
    : destination_(std::move(destination)),
      permissions_(permissions),
      folder_(temporary_path_in(folder_of(destination_))) {
  try {
    blaming_destination([&] {
      file_system().create_folder(folder_);
      lock_ = file_system().create(folder_ / lock_name, default_permissions);
      lock_->try_lock(File::Lock::Exclusive);
      lock_->write(bytes_of(destination_.filename().native()), File::Cache::Use);
    });
  } catch (...) {
    lock_.reset();
    discard_staging(folder_);
    throw;
  }
}

Staging::~Staging() {
  writer_.reset();
  shard_.reset();
  lock_.reset();  // NFS cannot remove a folder in which a file is open.
  discard_staging(folder_);
}

void Staging::start_shard() {
  finish_shard();
  blaming_destination(
      [&] { shard_ = file_system().create(folder_ / std::to_string(shard_count_), permissions_); });
  writer_ = std::make_unique<BlockWriter>(*shard_, File::Cache::Bypass);
  ++shard_count_;
}

void Staging::append(Bytes bytes) {
  blaming_destination([&] { writer_->append(bytes); });
}

void Staging::finish_shard() {
  if (!writer_) return;
  blaming_destination([&] {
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
  const Path staged = folder_ / std::to_string(shard_count_);
  if (blaming_destination([&] { return file_system().link(path, staged); })) {
    ++shard_count_;
    return;
  }
  start_shard();
  const Buffer buffer(std::size_t{1} << 20);
  while (const std::size_t count = file->read(buffer.bytes())) append(buffer.bytes().first(count));
}

Path Staging::write_synced(const std::string& name, std::string_view content) {
  const auto file = file_system().create(folder_ / name, permissions_);
  file->write(bytes_of(content), File::Cache::Use);
  file->sync();
  file->close();
  return folder_ / name;
}

void Staging::switch_to(const Path& index, const Path& staged_index,
                        const std::vector<std::string>& names, const std::string& staged_prefix) {
  const Path folder = folder_of(index);
  std::size_t moved = 0;
  try {
    for (; moved < names.size(); ++moved) {
      file_system().rename(folder_ / (staged_prefix + std::to_string(moved)), folder / names[moved],
                           Existing::Replace);
    }
    if (!names.empty()) file_system().sync_folder(folder);
    file_system().rename(staged_index, index, Existing::Replace);
  } catch (...) {
    while (moved > 0) discard(folder / names[--moved]);
    throw;
  }
  file_system().sync_folder(folder);
}

std::vector<std::string> Staging::publish(const Path& index, const ShardNaming& naming,
                                          const std::optional<ShardNaming>& detour) {
  finish_shard();
  return blaming_destination([&] {
    // Everything is written before the first switch, so that a full disk changes nothing.
    const Path final_index = write_synced("index", naming.index);
    throw_if_interrupted();
    if (detour) {
      const Path detour_index = write_synced("detour-index", detour->index);
      bool linked = true;
      for (std::size_t shard = 0; shard < detour->shards.size(); ++shard) {
        const std::string name = std::to_string(shard);
        if (shard >= shard_count_) write_synced(name, "");
        linked = linked && file_system().link(folder_ / name, folder_ / ("detour-" + name));
      }
      switch_to(index, detour_index, detour->shards, linked ? "detour-" : "");
      if (!linked) return detour->shards;
    }
    switch_to(index, final_index, naming.shards, "");
    if (detour) {
      for (const std::string& name : detour->shards) file_system().remove(folder_of(index) / name);
    }
    return naming.shards;
  });
}

void Staging::clear_leftovers(const Path& folder, const FolderLock& /*lock*/,
                              const std::function<void(const Path&)>& clear_shards) {
  for (const std::string& name : file_system().list(folder)) {
    const Path staging = folder / name;
    if (!is_temporary_name(name) || !is_folder(staging) || is_symlink(staging)) continue;
    try {
      if (is_file(staging / lock_name)) {
        const auto owner = file_system().open(staging / lock_name);
        if (owner->try_lock(File::Lock::Shared) != File::LockResult::Taken) continue;
        const Path destination = Path(read_file(staging / lock_name, longest_name)).filename();
        if (!destination.empty()) clear_shards(folder / destination);
      }
      discard_staging(staging);
    } catch (const Error& error) {
      // Its owner has just finished, or it is another user's. Neither should fail this save.
      if (error.code() == ErrorCode::Interrupted) throw;
    }
  }
}

}  // namespace tfkeep
