#pragma once

#include <cstdint>
#include <memory>

#include "base/file.h"

namespace tfkeep {

/// Scratch space on disk, in TMPDIR, for what must be read again but may not fit in memory.
/// The file has no name, so not even a kill leaves it behind.
class Spool {
 public:
  Spool();

  void append(Bytes bytes) { writing_->write(bytes, File::Cache::Use); }
  /// Reads what has been appended. It may outlive the spool.
  [[nodiscard]] const std::shared_ptr<File>& file() const noexcept { return reading_; }

 private:
  std::unique_ptr<File> writing_;
  std::shared_ptr<File> reading_;
};

}  // namespace tfkeep
