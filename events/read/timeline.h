#pragma once

// When the events of a run happened, across its files. docs/events.md states the rules.

#include <tfkeep/event_log.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "events/read/event_file_reader.h"

namespace tfkeep::events {

/// A wall time that can be sorted.
inline double clock_of(const LogPoint& point) {
  return std::isnan(point.wall_time) ? -HUGE_VAL : point.wall_time;
}

/// The steps and wall times that some values cover.
struct Coverage {
  void add(const LogPoint& point, bool has_step) {
    earliest = std::min(earliest, point.wall_time);
    latest = std::max(latest, point.wall_time);
    first_record = std::min(first_record, point.record);
    if (!has_step) return;
    least_step = std::min(least_step, point.step);
    greatest_step = std::max(greatest_step, point.step);
    if (point.step > 0) first_record_past_zero = std::min(first_record_past_zero, point.record);
  }
  void add(const Coverage& other);
  [[nodiscard]] bool has_steps() const { return least_step <= greatest_step; }

  std::int64_t least_step = INT64_MAX, greatest_step = INT64_MIN;
  double earliest = HUGE_VAL, latest = -HUGE_VAL;
  std::uint64_t first_record = UINT64_MAX, first_record_past_zero = UINT64_MAX;
};

/// The records of one event file that are read: all of them, or for a follower, the new ones.
struct RecordsToRead {
  /// What decode_block() must add to a record's index in the file.
  [[nodiscard]] std::uint64_t record_base() const { return first_record - begin.records; }

  Bookmark begin, end;
  std::uint64_t limit = UINT64_MAX;         ///< The index of the first record that is left unread.
  std::uint64_t first_record = UINT64_MAX;  ///< As a LogPoint counts it.
  double opened_at = -HUGE_VAL;             ///< The wall time of the event that heads the file.
  bool has_begun = false;                   ///< Whether a START or a step past 0 has been read.
  Coverage kept;                            ///< Of the values that no restart discards.
  std::size_t stage = 0;                    ///< A lower one comes first, whatever the clocks say.
};

/// Tells which values of one file the restarts discard.
class Discards {
 public:
  [[nodiscard]] bool contains(const LogPoint& point) const {
    return (!by_record_.empty() && is_behind(by_record_, point.record, point.step)) ||
           (!by_clock_.empty() && is_behind(by_clock_, clock_of(point), point.step));
  }

 private:
  friend class Timeline;

  /// What lies up to `until` is discarded from `step` on. In a list, both rise.
  template <class Time>
  struct Cut {
    Time until;
    std::int64_t step;
  };
  template <class Time>
  static bool is_behind(const std::vector<Cut<Time>>& cuts, Time time, std::int64_t step) {
    const auto next = std::ranges::lower_bound(cuts, time, {}, &Cut<Time>::until);
    return next != cuts.end() && step >= next->step;
  }

  std::vector<Cut<std::uint64_t>> by_record_;  // From the file's own restarts.
  std::vector<Cut<double>> by_clock_;          // From those of other files.
};

class Timeline {
 public:
  explicit Timeline(std::size_t file_count) : files(file_count) {}

  /// Takes the run's STARTs by record, once all files have been read, and returns the restarts.
  std::vector<Run::Restart> find_restarts(const std::vector<Run::Restart>& starts);
  /// Makes the restarts of `writer` count here too.
  void borrow_restarts(const Timeline& writer);
  /// Takes the two ends of a curve, with the files in name order. If by the clock it began only
  /// after the restart that resumed it, the clocks are wrong, and the files' names decide instead.
  void check_clocks(const LogPoint& first, const LogPoint& last);
  /// Sets the files' stages from what they cover, and returns whether any has changed.
  bool settle_stages();

  [[nodiscard]] Discards discards_in(std::size_t file) const;
  /// False only if it is certain that the restarts discard nothing.
  [[nodiscard]] bool may_discard() const;
  [[nodiscard]] bool is_earlier(const LogPoint& one, const LogPoint& other) const;
  /// The files that have records, in the order to read them. Those of a group were written at the
  /// same time.
  [[nodiscard]] std::vector<std::vector<std::size_t>> groups() const;

  std::vector<RecordsToRead> files;  ///< One for each of the run's, and so by name.

 private:
  struct Restart : Run::Restart {
    std::optional<std::size_t> file;  ///< None if it is borrowed.
    double writer_opened_at;
  };

  [[nodiscard]] std::size_t file_of(std::uint64_t record) const;
  /// The latest wall time in `file` that precedes the restart of another; none if nothing does.
  [[nodiscard]] std::optional<double> time_before(const Restart& restart, std::size_t file) const;
  [[nodiscard]] std::vector<std::size_t> stages_by_step() const;

  std::vector<Restart> restarts_;
  bool goes_by_names_ = false;
};

/// Passes the same records of a run's file as its first reading did, or throws Truncated.
void read_again(const Run& run, std::size_t file, const RecordReader::BlockVisitor& transform,
                const RecordReader::BlockVisitor& consume);

}  // namespace tfkeep::events

struct tfkeep::Run::Timing : events::Timeline {
  using Timeline::Timeline;
  explicit Timing(Timeline timeline) : Timeline(std::move(timeline)) {}
};
