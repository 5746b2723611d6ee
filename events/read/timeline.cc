#include "events/read/timeline.h"

#include <numeric>
#include <tuple>
#include <utility>

namespace tfkeep::events {
namespace {

/// Sorts cuts by time, and gives each the least step of itself and all later ones.
template <class Cut>
void accumulate_cuts(std::vector<Cut>& cuts) {
  std::ranges::sort(cuts, {}, &Cut::until);
  for (std::size_t i = cuts.size(); i-- > 1;)
    cuts[i - 1].step = std::min(cuts[i - 1].step, cuts[i].step);
}

}  // namespace

void Coverage::add(const Coverage& other) {
  least_step = std::min(least_step, other.least_step);
  greatest_step = std::max(greatest_step, other.greatest_step);
  earliest = std::min(earliest, other.earliest);
  latest = std::max(latest, other.latest);
  first_record = std::min(first_record, other.first_record);
  first_record_past_zero = std::min(first_record_past_zero, other.first_record_past_zero);
}

std::size_t Timeline::file_of(std::uint64_t record) const {
  const auto next = std::ranges::upper_bound(files, record, {}, &RecordsToRead::first_record);
  return static_cast<std::size_t>(next - files.begin()) - 1;
}

std::vector<Run::Restart> Timeline::find_restarts(const std::vector<Run::Restart>& starts) {
  std::vector<Run::Restart> found;
  for (const Run::Restart& start : starts) {
    const std::size_t number = file_of(start.record);
    RecordsToRead& file = files[number];
    const bool opens_file =
        !std::exchange(file.has_begun, true) && start.record < file.kept.first_record_past_zero;
    if (opens_file && start.step == 0) continue;
    const bool is_said_twice = !found.empty() && found.back().record + 1 == start.record &&
                               found.back().step == start.step &&
                               found.back().wall_time == start.wall_time;
    if (is_said_twice && restarts_.back().file == number) continue;
    found.push_back(start);
    restarts_.push_back({start, number, file.opened_at});
    const bool has_clock = start.wall_time > 0;
    goes_by_names_ = goes_by_names_ || !has_clock;
  }
  for (RecordsToRead& file : files) file.has_begun = file.has_begun || file.kept.greatest_step > 0;
  return found;
}

void Timeline::borrow_restarts(const Timeline& writer) {
  for (Restart restart : writer.restarts_) {
    const bool is_writers_own = std::exchange(restart.file, std::nullopt).has_value();
    if (is_writers_own && restart.wall_time > 0) restarts_.push_back(restart);
  }
}

void Timeline::check_clocks(const LogPoint& first, const LogPoint& last) {
  if (restarts_.empty() || goes_by_names_) return;
  const std::size_t first_file = file_of(first.record);
  goes_by_names_ = std::ranges::any_of(restarts_, [&](const Restart& restart) {
    const bool resumes_curve = restart.file > first_file && restart.record < last.record &&
                               first.step < restart.step && restart.step <= last.step;
    return resumes_curve && std::max(first.wall_time, files[first_file].opened_at) >
                                std::max(restart.wall_time, restart.writer_opened_at);
  });
}

std::optional<double> Timeline::time_before(const Restart& restart, std::size_t file) const {
  const bool sorts_before = restart.file > file;  // False for a borrowed restart.
  if (goes_by_names_ && restart.file) return sorts_before ? std::optional(HUGE_VAL) : std::nullopt;
  // A program may date its points back, but not the opening of its file.
  if (files[file].opened_at > std::max(restart.wall_time, restart.writer_opened_at)) return {};
  return sorts_before ? restart.wall_time : std::nextafter(restart.wall_time, -HUGE_VAL);
}

Discards Timeline::discards_in(std::size_t file) const {
  Discards discards;
  for (const Restart& restart : restarts_) {
    if (restart.file == file) {
      discards.by_record_.push_back({restart.record, restart.step});
    } else if (const std::optional<double> until = time_before(restart, file)) {
      discards.by_clock_.push_back({*until, restart.step});
    }
  }
  accumulate_cuts(discards.by_record_);
  accumulate_cuts(discards.by_clock_);
  return discards;
}

bool Timeline::may_discard() const {
  for (std::size_t file = 0; file < files.size() && !restarts_.empty(); ++file) {
    const Coverage& values = files[file].kept;
    if (values.first_record == UINT64_MAX) continue;
    const Discards discards = discards_in(file);
    // No real value is both earlier and at a greater step than one of these two.
    const LogPoint at_zero{.step = 0, .wall_time = values.earliest, .record = values.first_record};
    const LogPoint past_zero{.step = values.greatest_step,
                             .wall_time = values.earliest,
                             .record = values.first_record_past_zero};
    if (discards.contains(at_zero) || discards.contains(past_zero)) return true;
  }
  return false;
}

/// Files whose steps overlap share a stage. One without steps joins the one before it by name.
std::vector<std::size_t> Timeline::stages_by_step() const {
  std::vector<std::size_t> by_step;
  for (std::size_t file = 0; file < files.size(); ++file) {
    if (files[file].kept.has_steps()) by_step.push_back(file);
  }
  std::ranges::sort(by_step, {}, [&](std::size_t file) { return files[file].kept.least_step; });
  std::vector<std::size_t> stages(files.size());
  std::size_t stage = 0;
  Coverage so_far;
  for (const std::size_t file : by_step) {
    if (so_far.has_steps() && files[file].kept.least_step > so_far.greatest_step) ++stage;
    so_far.add(files[file].kept);
    stages[file] = stage;
  }
  // Where the clocks agree with the stages, they alone give the same order.
  std::vector<Coverage> extents(stage + 1);
  for (const std::size_t file : by_step) extents[stages[file]].add(files[file].kept);
  const auto is_against_clock = [](const Coverage& one, const Coverage& next) {
    return next.earliest < one.latest;
  };
  if (std::ranges::adjacent_find(extents, is_against_clock) == extents.end())
    return std::vector<std::size_t>(files.size());

  for (std::size_t file = 1; file < files.size(); ++file) {
    if (!files[file].kept.has_steps()) stages[file] = stages[file - 1];
  }
  return stages;
}

bool Timeline::settle_stages() {
  const std::vector<std::size_t> by_step = stages_by_step();
  bool has_changed = false;
  for (std::size_t file = 0; file < files.size(); ++file) {
    const std::size_t stage = goes_by_names_ ? file : by_step[file];
    if (std::exchange(files[file].stage, stage) != stage) has_changed = true;
  }
  return has_changed;
}

bool Timeline::is_earlier(const LogPoint& one, const LogPoint& other) const {
  const std::size_t file = file_of(one.record);
  const std::size_t other_file = file_of(other.record);
  if (file == other_file) return one.record < other.record;
  return std::tuple(files[file].stage, clock_of(one), one.step, file) <
         std::tuple(files[other_file].stage, clock_of(other), other.step, other_file);
}

std::vector<std::vector<std::size_t>> Timeline::groups() const {
  const auto start_of = [&](std::size_t file) {
    const Coverage& values = files[file].kept;
    return std::pair(files[file].stage,
                     values.earliest <= values.latest ? values.earliest : -HUGE_VAL);
  };
  std::vector<std::size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, start_of);

  std::vector<std::vector<std::size_t>> groups;
  std::pair<std::size_t, double> end_so_far;
  for (const std::size_t file : order) {
    if (files[file].end.records == files[file].begin.records) continue;
    const std::pair end(files[file].stage, files[file].kept.latest);
    if (!groups.empty() && start_of(file) <= end_so_far && end.second > -HUGE_VAL) {
      groups.back().push_back(file);
      end_so_far = std::max(end_so_far, end);
    } else {
      groups.push_back({file});
      end_so_far = end;
    }
  }
  return groups;
}

void read_again(const Run& run, std::size_t file, const RecordReader::BlockVisitor& transform,
                const RecordReader::BlockVisitor& consume) {
  const Run::EventFile& listed = run.files[file];
  const RecordsToRead& stretch = run.timeline->files[file];
  std::vector<std::string> noted_before;
  will_read_runs({&run, 1}, file);
  const Bookmark end = read_event_file(listed, open_unchanged(listed, stretch.end), stretch.begin,
                                       stretch.end.records, transform, consume, noted_before);
  if (end.records < stretch.end.records) throw changed_event_file(listed);
}

}  // namespace tfkeep::events
