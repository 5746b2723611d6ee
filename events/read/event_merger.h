#pragma once

#include <tfkeep/event_log.h>

#include <optional>
#include <tuple>
#include <vector>

#include "events/read/timeline.h"
#include "storage/scratch_file.h"

namespace tfkeep::events {

/// Interleaves the events of files that were written at the same time: by clock, then by step, and
/// each file's in its own order. It holds a small buffer for each file, and keeps none open.
class EventMerger {
 public:
  /// Consecutive events, still in their frames.
  struct Block {
    std::vector<std::byte> frames;
    std::vector<std::uint64_t> records;  ///< The number of each, as a LogPoint counts it.
  };

  /// `files` are numbers of the run's files.
  EventMerger(const Run& run, const std::vector<std::size_t>& files, bool keep_discarded);

  /// Fills `block`; false at the end.
  bool next(Block& block);
  [[nodiscard]] bool is_done() const noexcept { return heads_.empty(); }

 private:
  struct Cursor {
    std::size_t file;
    Discards discards;
    std::uint64_t offset;  ///< Of the first record that is not in `buffer` yet.
    std::uint64_t index;   ///< Of the first record in `unread`.
    std::vector<std::byte> buffer;
    Bytes unread;
  };
  /// The wall time and step of a cursor's next event, and the cursor's number.
  using Head = std::tuple<double, std::int64_t, std::size_t>;

  void spool(Cursor& cursor);
  void refill(Cursor& cursor);
  /// Passes over what is discarded. None at the end of the file.
  std::optional<Head> head_of(std::size_t number);

  const Run& run_;
  std::size_t buffer_size_;
  std::vector<Cursor> cursors_;                // By file.
  std::vector<Head> heads_;                    // A heap, with the earliest on top.
  std::optional<storage::ScratchFile> spool_;  // The records of the files that allow no seeking.
  EventDecoder decoder_;
};

}  // namespace tfkeep::events
