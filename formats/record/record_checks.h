#pragma once

// What a run of bytes holds in the way of records, and the errors for where they stop.

#include <tfkeep/error.h>
#include <tfkeep/record_reader.h>

#include <exception>
#include <string>

#include "storage/store.h"

namespace tfkeep::formats {

struct FrameWalk {
  std::uint64_t size = 0;  ///< Of the frames passed; the last may reach past the bytes at hand.
  std::uint64_t last_size = 0;
  std::size_t count = 0;
  bool bad_length = false;

  void drop_last_frame() {
    size -= last_size;
    --count;
  }
};

/// Follows the frames whose headers lie in `bytes`, checking their lengths.
FrameWalk walk_frames(Bytes bytes);

/// The first place at or after `offset` from which frames follow each other soundly for some
/// megabytes or to the end of the plain file; its size if there is none. It is 0 for offset 0.
///
/// A payload may itself hold that many frames, so this is a guess. Whoever reads up to such a place
/// must check that a record ends there.
std::uint64_t record_boundary(const File& file, std::uint64_t offset);

/// Each function returns an Error, to be thrown once the records before it are delivered.
struct RecordFaults {
  const File& file;
  std::string repair_command;

  /// Cuts `block` before the first payload that fails its checksum; null if none does.
  [[nodiscard]] std::exception_ptr in_payloads(RecordBlock& block) const;
  /// Why the `left` bytes that follow `block` in memory are no record.
  [[nodiscard]] std::exception_ptr after(const RecordBlock& block, bool bad_length,
                                         std::size_t left) const;
  /// For the record after `block`, which is past largest_streamed_record.
  [[nodiscard]] std::exception_ptr too_long(const RecordBlock& block, std::uint64_t size) const;
  [[nodiscard]] std::exception_ptr at(ErrorCode code, std::uint64_t offset,
                                      std::string cause) const;
};

}  // namespace tfkeep::formats
