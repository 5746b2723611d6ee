#include "tensor_bundle/folder/reservation.h"

#include <fmt/core.h>

#include <algorithm>

#include "storage/local/workspace.h"
#include "tensor_bundle/bundle/checkpoint_files.h"

namespace tfkeep::tensor_bundle {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view marker_suffix = ".reserved";

std::int64_t highest_in_use(const Path& stem, std::int64_t counter,
                            const storage::FolderLock& lock) {
  std::int64_t highest = counter;
  if (const auto present = numbered_checkpoints(stem); !present.empty())
    highest = std::max(highest, present.rbegin()->first);
  for (const std::string& name : Reservation::all_in(lock)) {
    if (const auto numbered = parse_numbered_name(name);
        numbered && numbered->stem == stem.filename())
      highest = std::max(highest, numbered->number);
  }
  return highest;
}

}  // namespace

Reservation::Reservation(const Path& stem, std::optional<std::int64_t> number,
                         std::int64_t counter) {
  const Path folder = storage::folder_of(stem);
  storage::blaming(stem, [&] {
    claim_.emplace(folder, storage::FileKind::Folder);
    const storage::FolderLock lock(folder);
    storage::clear_killed_writes(lock);
    number_ = number ? *number : highest_in_use(stem, counter, lock) + 1;
    prefix_ = fmt::format("{}-{}", stem.native(), number_);
    is_replacement_ = main_file_of(prefix_).has_value();
    const Path marker = claim_->path() / (prefix_.filename().native() + std::string(marker_suffix));
    storage::file_system().create(marker, storage::default_permissions)->close();
  });
}

std::set<std::string> Reservation::all_in(const storage::FolderLock& lock) {
  std::set<std::string> names;
  for (const std::string& hidden : storage::file_system().list(lock.folder())) {
    if (!storage::is_temporary_name(hidden) || hidden.ends_with(storage::claimed_file_suffix))
      continue;
    try {
      for (const std::string& name : storage::file_system().list(lock.folder() / hidden)) {
        if (name.ends_with(marker_suffix))
          names.insert(name.substr(0, name.size() - marker_suffix.size()));
      }
    } catch (const Error& error) {
      // Its writer has just finished, or is a user whose files this one may not list.
      if (error.code() == ErrorCode::Interrupted) throw;
    }
  }
  return names;
}

}  // namespace tfkeep::tensor_bundle
