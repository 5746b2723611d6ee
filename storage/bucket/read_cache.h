#pragma once

// Reading objects. A request takes tens of milliseconds, and one connection is slow, so bytes come
// in large blocks, many at once and ahead of their reader. The process has one cache of them.

#include <memory>
#include <span>

#include "storage/bucket/service.h"
#include "storage/store.h"

namespace tfkeep::storage {

/// One version of an object.
struct PinnedObject {
  ObjectName name;
  std::string version;
  std::uint64_t size = 0;
  /// Any later version will do for these `size` bytes, as a log only ever gets longer.
  Growth growth = Growth::Forbidden;
};

/// Its reads throw changed_file() once the object has been replaced, unless they are cached.
std::unique_ptr<File> open_object(const Path& path, PinnedObject object);

/// Starts to fetch up to `bytes_each` of these objects, in order, as far as there is room.
void read_ahead_in(std::span<const PinnedObject> objects, std::uint64_t bytes_each);

/// For a web server, whose files may change and keep their versions.
void forget_content_of(const ObjectName& name);

/// Cancels what nobody waits for, and waits for that to end.
void stop_reading_ahead();

}  // namespace tfkeep::storage
