#pragma once

// What a disk does under a folder's lock, a bucket does hopefully: it writes on the condition that
// nothing has changed, and otherwise starts again.

#include "storage/bucket/listings.h"
#include "storage/store.h"

namespace tfkeep::storage {

/// As Store::update() and Store::hold_name().
void update_bucket_folder(const Path& folder, const std::function<void(FolderUpdate&)>& change);
std::unique_ptr<NameHold> hold_bucket_name(const Path& folder,
                                           const std::function<std::string(FolderUpdate&)>& choose);

/// Whether this is the name of a hold, a turn or an unfinished upload.
[[nodiscard]] bool is_own_object(std::string_view name);

/// Nothing tells a killed writer from a live one, so what one has left goes when it is a week old.
void clear_old_leftovers(const ObjectName& folder, const Listings::Entries& entries) noexcept;

}  // namespace tfkeep::storage
