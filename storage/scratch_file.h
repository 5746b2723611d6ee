#pragma once

#include <memory>

#include "storage/store.h"

namespace tfkeep::storage {

/// Room on disk, under TMPDIR, for what would not fit in memory. The file is private and has no
/// name, so not even a kill leaves it behind.
struct ScratchFile {
  /// In `folder` instead, unless that is in a bucket or on a FUSE mount.
  explicit ScratchFile(const Path& folder = {});

  std::unique_ptr<Writer> writer;
  std::unique_ptr<File> reader;
};

/// The rest of a pipe, as a file that can be read again and again.
std::unique_ptr<File> copy_to_scratch(File& pipe);

}  // namespace tfkeep::storage
