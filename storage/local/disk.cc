#include "storage/local/disk.h"

#include <tfkeep/runtime.h>

#include <algorithm>
#include <atomic>

#include "base/threads/parallel.h"

namespace tfkeep::storage {
namespace {

std::atomic<Disk*> replacement_disk{nullptr};

/// A few syncs are not worth starting a thread for.
std::size_t waiters_for(std::size_t count) { return std::clamp<std::size_t>(count / 8, 1, 32); }

}  // namespace

Disk& disk() {
  Disk* replacement = replacement_disk.load();
  return replacement != nullptr ? *replacement : posix_disk();
}

void replace_disk(Disk* replacement) { replacement_disk = replacement; }

void create_folders(const Path& folder) {
  if (is_folder(folder)) return;
  const Path parent = folder_of(folder);
  if (parent != folder) create_folders(parent);
  if (disk().create_folder(folder)) {
    disk().sync_folder(parent);
  } else if (!is_folder(folder)) {
    throw Error(ErrorCode::WrongKind, Location{folder}, "this is a file, but a folder is needed",
                "choose another name");
  }
}

void empty_folder(const Path& folder, std::string_view spared) {
  for (const std::string& name : disk().list(folder)) {
    if (name == spared) continue;
    if (entry_status(folder / name).kind == FileKind::Folder) empty_folder(folder / name);
    disk().remove(folder / name);
  }
}

void discard_empty_folder(const Path& folder) noexcept {
  try {
    if (entry_status(folder).kind == FileKind::Folder) disk().remove(folder);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it holds something
  }
}

void sync_files(std::size_t count, const std::function<Path(std::size_t)>& path_of) {
  parallel_for(count, waiters_for(count), [&](std::size_t index, std::size_t) {
    throw_if_interrupted();
    disk().open(path_of(index))->sync();
  });
}

void sync_folders(const std::vector<Path>& folders) {
  parallel_for(folders.size(), waiters_for(folders.size()),
               [&](std::size_t index, std::size_t) { disk().sync_folder(folders[index]); });
}

}  // namespace tfkeep::storage
