#pragma once

#include "base/bytes.h"

namespace tfkeep::storage {

/// Appends to one new file. One thread at a time.
class Writer {
 public:
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

  virtual void write(Bytes bytes) = 0;
  /// The same, for bytes that need not stay in memory afterwards. A disk takes them twice as fast,
  /// if their address, size and position are multiples of 4096.
  virtual void write_uncached(Bytes bytes) { write(bytes); }
  /// Ends the file, and reports the failure that the destructor would have to ignore.
  virtual void close() = 0;
};

}  // namespace tfkeep::storage
