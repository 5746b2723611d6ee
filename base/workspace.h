#pragma once

#include <tfkeep/error.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <vector>

#include "base/file_set.h"
#include "base/folder_lock.h"

namespace tfkeep {

/// The hidden folder in which one output is prepared, beside its destination. It goes with this
/// object, and a lock tells it from one that a killed process left.
class Workspace {
 public:
  using Path = std::filesystem::path;

  /// Creates `folder` too if it is missing, and removes it again if nothing is published.
  /// `destination` is the name that errors give.
  Workspace(Path destination, const Path& folder);
  explicit Workspace(const Path& destination) : Workspace(destination, folder_of(destination)) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  [[nodiscard]] const Path& path() const noexcept { return path_; }
  /// A name in it that is not taken. Any thread may ask.
  [[nodiscard]] Path fresh_path() { return path_ / std::to_string(names_given_++); }

  /// Waits for the folder's lock and clears its killed writes, so that what it then holds can
  /// decide what to publish.
  [[nodiscard]] FolderLock lock_folder() const;
  void publish(FileSet set, const FolderLock& lock) const;

  /// Runs `action`. An error about a file in the workspace names the destination instead.
  template <class Action>
  auto blaming_destination(Action action) const {
    try {
      return action();
    } catch (const Error& error) {
      if (error.path() == path_ || error.path().parent_path() == path_)
        throw error.at(Location{destination_});
      throw;
    }
  }

 private:
  bool try_to_create();
  void remove() noexcept;

  Path destination_;
  Path folder_;
  Path path_;
  std::vector<Path> new_folders_;
  std::unique_ptr<File> lock_;
  int process_;
  std::atomic<std::size_t> names_given_{0};
};

/// Settles and removes what killed writers left in the locked folder, never what a live one is
/// using. What cannot be cleared, such as another user's, is no error.
void clear_killed_writes(const FolderLock& lock);
/// The same for a folder that may not exist, unless another writer is at it right now.
void clear_killed_writes(const std::filesystem::path& folder);

}  // namespace tfkeep
