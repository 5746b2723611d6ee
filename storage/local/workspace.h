#pragma once

#include <atomic>
#include <filesystem>
#include <optional>

#include "storage/local/claim.h"
#include "storage/local/file_set.h"
#include "storage/local/folder_lock.h"

namespace tfkeep::storage {

/// The hidden folder in which an output of several files is prepared, beside its destination.
class Workspace {
 public:
  using Path = std::filesystem::path;

  /// `destination` is the name that errors give.
  Workspace(Path destination, Path folder);
  explicit Workspace(const Path& destination) : Workspace(destination, folder_of(destination)) {}

  [[nodiscard]] const Path& path() const noexcept { return claim_->path(); }
  /// A name in it that is not taken. Any thread may ask.
  [[nodiscard]] Path fresh_path() { return path() / std::to_string(names_given_++); }

  /// Waits for the folder's lock and clears its killed writes, so that what it then holds can
  /// decide what to publish.
  [[nodiscard]] FolderLock lock_folder() const;
  void publish(FileSet set, const FolderLock& lock);

  template <class Action>
  auto blaming_destination(Action action) const {
    return blaming(destination_, action);
  }

 private:
  Path destination_;
  Path folder_;
  std::optional<Claim> claim_;
  std::atomic<std::size_t> names_given_{0};
};

/// Settles and removes what this user's killed writers left in the locked folder. Throws if a set
/// cannot be settled, since nothing may be published over it.
void clear_killed_writes(const FolderLock& lock);

enum class KilledSets { Settle, Leave };
/// The same, as far as it is cheap: it never waits for the lock and never fails, and looks at a
/// folder of very many files only once a minute. The folder need not exist. Returns the names that
/// it holds afterwards, if it has looked.
std::vector<std::string> clear_killed_writes(const std::filesystem::path& folder,
                                             KilledSets sets = KilledSets::Settle);

}  // namespace tfkeep::storage
