#pragma once

// What the first reading of a run and all later ones share.

#include <tfkeep/event_log.h>
#include <tfkeep/record_reader.h>

#include <functional>
#include <optional>
#include <vector>

#include "base/name_table.h"
#include "events/event_decoder.h"

namespace tfkeep {

RecordReader open_event_file(const Run::EventFile& file);

/// Whether a file that only has "tfevents" in its name, such as an exported table, caused `error`.
bool is_stray(const Run::EventFile& file, const Error& error);

/// What a failure to decode a record means for its file.
Error fault_of_record(const Error& error, const std::filesystem::path& path, std::uint64_t offset,
                      std::uint64_t index);

/// Decodes a block's events. Calls on_value(value) with its `record` set, and for every other event
/// on_other(content, payload, record).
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

/// Passes a file's blocks as RecordReader::read_blocks() does; only the intact events if it
/// is_damaged. Reads at most `limit` records, and returns how many there were. What stopped the
/// reading early without an error is added to `notes`.
std::uint64_t read_event_file(const Run::EventFile& file, std::uint64_t limit,
                              const RecordReader::BlockVisitor& transform,
                              const RecordReader::BlockVisitor& consume,
                              std::vector<std::string>& notes);

/// Decides by their steps which values of a run count.
class StepRules {
 public:
  StepRules(const Run& run, const LogOptions& options);

  [[nodiscard]] bool is_discarded(const LogValue& value) const {
    return !floors_.empty() && is_behind_a_restart(value);
  }
  [[nodiscard]] bool is_in_range(const LogValue& value) const {
    return (value.step >= first_ && value.step <= last_) || belongs_to_no_step(value.plugin);
  }
  static bool belongs_to_no_step(std::string_view plugin);

 private:
  [[nodiscard]] bool is_behind_a_restart(const LogValue& value) const;

  std::vector<Run::Restart> floors_;  // Each has the least step of itself and all later restarts.
  std::int64_t first_, last_;
};

/// The plugin of a value that names `plugin`, or takes it from its tag's first value.
inline std::string_view plugin_for(std::string_view plugin, bool has_number) {
  return plugin == plugin::scalars && !has_number ? std::string_view() : plugin;
}

/// Reads a run of an EventLog again.
struct RunVisitor {
  /// Given the values of a block in order. Blocks come concurrently, unless `in_order`.
  std::function<void(const LogValue&, const Series&, std::size_t worker)> on_value;
  /// Follows each block, one at a time and in order.
  std::function<void(std::size_t worker)> after_block;
  /// Given the events that hold no value and mark neither a file's start nor a restart.
  std::function<void(Bytes event)> on_other;
  bool in_order = false;
};
void read_run(const Run& run, const LogOptions& options, const RunVisitor& visitor);

}  // namespace tfkeep
