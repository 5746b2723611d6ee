#pragma once

#include <tfkeep/error.h>

#include <functional>
#include <memory>
#include <vector>

#include "storage/local/disk.h"
#include "storage/local/temporary_names.h"

namespace tfkeep::storage {

/// A hidden file or folder that goes with this object. A lock tells it from one that a killed
/// process left.
class Claim {
 public:
  /// Creates `folder` too if it is missing, and removes it again if it stays empty. `kind` is
  /// Regular or Folder, and `permissions` are a file's.
  Claim(const Path& folder, FileKind kind, unsigned permissions = default_permissions);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  [[nodiscard]] const Path& path() const noexcept { return path_; }
  /// The claimed file, open for writing. Closing it gives up the lock.
  [[nodiscard]] DiskFile& file() const noexcept { return *lock_; }
  /// Leaves it to whoever finds it, or says that it has been renamed.
  void keep() noexcept { is_kept_ = true; }

  /// Removes `path` if a killed process of this user claimed it. A folder goes only if `may_go`,
  /// which is asked once it is known to be dead.
  static void clear_if_dead(const Path& path, const std::function<bool()>& may_go);

 private:
  bool try_to_create(const Path& folder, unsigned permissions);
  void remove() noexcept;

  FileKind kind_;
  Path path_;
  std::vector<Path> new_folders_;
  std::unique_ptr<DiskFile> lock_;
  int process_;
  bool is_kept_ = false;
};

/// Runs `action`. An error about a hidden file, or one in a hidden folder, names `destination`.
template <class Action>
auto reporting_as(const Path& destination, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    if (is_temporary_path(error.path())) throw error.at(Location{destination});
    throw;
  }
}

}  // namespace tfkeep::storage
