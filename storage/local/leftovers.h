#pragma once

// What killed writers leave in a folder: hidden files, and hidden folders that may hold a journal.

#include <string>
#include <vector>

#include "storage/local/folder_lock.h"

namespace tfkeep::storage {

/// Settles and removes all of this user's in the locked folder, but never `own`. Throws if a commit
/// cannot be settled, since nothing may be committed over it.
void clear_leftovers(const FolderLock& lock, const Path& own = {});

/// See Store::clear_killed_writes(). It looks at a folder of very many files only once a minute.
std::vector<std::string> clear_leftovers_cheaply(const Path& folder, KilledCommits commits);

}  // namespace tfkeep::storage
