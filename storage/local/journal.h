#pragma once

#include <vector>

#include "storage/local/claim.h"

namespace tfkeep::storage {

/// Changes to a folder that belong together. The last move decides: a failure or a kill before it
/// is undone, and after it, completed. Names are relative to the folder.
struct FileSet {
  struct Move {
    Path staged;  ///< A synced file in the workspace.
    Path name;
  };

  std::vector<Move> moves;
  Existing existing = Existing::Refuse;
  /// Subfolders that the moves need, each after its parent.
  std::vector<Path> new_folders;
  /// Files that step aside first, so that no kill leaves a set that looks whole but is half old.
  std::vector<Path> replaced;
  /// Files that are in use until the last move, and go after it unless a move has taken their name.
  std::vector<Path> obsolete;
};

/// Makes the changes, durably, in the folder that holds `workspace`. Hold its FolderLock.
void publish_set(FileSet set, Claim& workspace);

/// Undoes or completes a publish_set() that never returned, if there was one. Hold the FolderLock.
/// If its files have changed since, it touches none. The workspace then gets a visible name if it
/// holds replaced files, and the result is false.
bool settle_set(const Path& workspace);

/// Until its set is settled, a workspace may hold the only copy of the replaced files.
bool has_unsettled_set(const Path& workspace);

}  // namespace tfkeep::storage
