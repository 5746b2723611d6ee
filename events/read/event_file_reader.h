#pragma once

// Reading one event file, for the first time or again.

#include <tfkeep/event_log.h>
#include <tfkeep/record_reader.h>

#include <memory>
#include <string>
#include <vector>

#include "base/paths.h"
#include "events/read/event_decoder.h"

namespace tfkeep::events {

/// How far an event file has been read.
struct Bookmark {
  /// Whether `file` is the one that was read, or that one grown. Its content tells, because a new
  /// file may get a deleted one's id, and rsync gives a grown one a new id.
  [[nodiscard]] bool fits(const File& file) const;

  std::uint64_t records = 0;
  std::uint64_t offset = 0;  ///< Of the next record.
  bool is_seekable = true;   ///< Neither compressed nor damaged.
  std::uint64_t size = 0;    ///< Of the file at that time.
  std::uint32_t digest = 0;  ///< Of both ends of those bytes.
};

/// Throws Truncated unless the file is still the one that was listed, or that `read` was taken in.
std::shared_ptr<File> open_unchanged(const Run::EventFile& file, const Bookmark& read);

std::unique_ptr<File> open_located(const Run::EventFile& file);
/// Lets a bucket fetch the first bytes of the files of `runs`, from the first run's `file` on.
void will_read_runs(std::span<const Run> runs, std::size_t file = 0);

RecordReader open_event_file(const Run::EventFile& file);

/// For a file that has lost records since it was listed or first read.
Error changed_event_file(const Run::EventFile& file);

/// Whether a file that only has "tfevents" in its name, such as an exported table, caused `error`.
bool is_stray(const Run::EventFile& file, const Error& error);

/// What a failure to decode a record means for its file.
Error fault_of_record(const Error& error, const Path& path, std::uint64_t offset,
                      std::uint64_t index);

/// Decodes a block's events. Calls on_value(value) with its `record` set, and for every other event
/// on_other(content, payload, record). The file's first record has the number `first_record`.
template <class OnValue, class OnOther>
void decode_block(const RecordBlock& block, const Run::EventFile& file, std::uint64_t first_record,
                  EventDecoder& decoder, OnValue on_value, OnOther on_other) {
  std::uint64_t index = block.first_index;
  for (const Bytes payload : block) {
    try {
      const std::uint64_t record = first_record + index;
      const auto content = decoder.decode(payload, [&](LogValue& value) {
        value.record = record;
        on_value(value);
      });
      if (content != EventDecoder::Content::Values) on_other(content, payload, record);
    } catch (const Error& error) {
      const bool is_decoding =
          error.code() == ErrorCode::Corrupt || error.code() == ErrorCode::Unsupported;
      if (!is_decoding || !error.path().empty()) throw;
      throw fault_of_record(error, file.path, block.offset_of(payload), index);
    }
    ++index;
  }
}

/// Passes the blocks of `file`, which is open as `opened`, as RecordReader::read_blocks() does;
/// only the intact events if it is_damaged. Goes on `from` there, and ends before record number
/// `limit`. What stopped the reading early without an error is added to `notes`.
Bookmark read_event_file(const Run::EventFile& file, const std::shared_ptr<File>& opened,
                         const Bookmark& from, std::uint64_t limit,
                         const RecordReader::BlockVisitor& transform,
                         const RecordReader::BlockVisitor& consume,
                         std::vector<std::string>& notes);

}  // namespace tfkeep::events
