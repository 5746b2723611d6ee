#include "events/read/run_scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/name_numbers.h"
#include "events/read/log_finder.h"
#include "events/read/run_reader.h"
#include "events/read/timeline.h"

namespace tfkeep::events {
namespace {

/// Whether `point` beats `best`, where `better` orders values. The earlier wins a tie.
template <class Better>
bool beats(const LogPoint& point, const LogPoint& best, Better better, const Timeline& timeline) {
  if (better(point.value, best.value)) return true;
  if (std::isnan(point.value) != std::isnan(best.value)) return std::isnan(best.value);
  return !better(best.value, point.value) && timeline.is_earlier(point, best);
}

/// Adds a point that follows all of the series' others.
void add_point(Series& series, const LogPoint& point) {
  if (series.points++ == 0) series.first = series.lowest = series.highest = point;
  series.last = point;
  series.least_step = std::min(series.least_step, point.step);
  series.greatest_step = std::max(series.greatest_step, point.step);
  if (std::isnan(point.value)) return;
  // Negated, so that a number replaces a NaN.
  if (!(point.value >= series.lowest.value)) series.lowest = point;
  if (!(point.value <= series.highest.value)) series.highest = point;
}

void add_series(Series& total, const Series& part, const Timeline& timeline) {
  if (total.metadata.empty()) total.metadata = part.metadata;
  if (part.points == 0) return;
  const bool is_first = total.points == 0;
  total.points += part.points;
  total.least_step = std::min(total.least_step, part.least_step);
  total.greatest_step = std::max(total.greatest_step, part.greatest_step);
  if (is_first || timeline.is_earlier(part.first, total.first)) total.first = part.first;
  if (is_first || timeline.is_earlier(total.last, part.last)) total.last = part.last;
  if (is_first || beats(part.lowest, total.lowest, std::less{}, timeline))
    total.lowest = part.lowest;
  if (is_first || beats(part.highest, total.highest, std::greater{}, timeline))
    total.highest = part.highest;
}

/// The values of one tag that name the same plugin, or none.
struct Part {
  Series series;
  bool has_number = false;
  bool is_plain_scalar = false;
  bool has_steps = true;
  LogPoint first_read, last_read;  // By record, and even if they do not count.
  LogPoint origin;  // Of the files' first values, the one of the least step, and then the earliest.
  std::uint64_t discarded = 0;
};

/// Adds `part` to the like one among a tag's `parts`.
void add_part(std::vector<Part>& parts, Part&& part, const Timeline& timeline) {
  const auto like = std::ranges::find_if(parts, [&](const Part& each) {
    return each.has_number == part.has_number && each.series.plugin == part.series.plugin;
  });
  if (like == parts.end()) return parts.push_back(std::move(part));
  if (part.first_read.record < like->first_read.record) std::swap(*like, part);
  if (part.last_read.record > like->last_read.record) like->last_read = part.last_read;
  const auto step_and_clock = [](const LogPoint& each) {
    return std::pair(each.step, clock_of(each));
  };
  like->origin = std::ranges::min(like->origin, part.origin, {}, step_and_clock);
  like->discarded += part.discarded;
  add_series(like->series, part.series, timeline);
}

/// A worker's share of a file. Shares add up in any order, so no block waits for another's
/// decoding.
struct alignas(128) Share {
  std::vector<Part>& parts_of(std::string_view tag) {
    const std::uint32_t number = tags.number_of(tag);
    if (number == parts.size()) parts.emplace_back();
    return parts[number];
  }

  Part& part_of(const LogValue& value) {
    std::vector<Part>& of_tag = parts_of(value.tag);
    const bool is_plain_scalar = value.form == LogValue::Form::Number;
    for (Part& part : of_tag) {
      if (part.is_plain_scalar && is_plain_scalar) return part;
      if (part.has_number == value.has_number && part.series.plugin == value.plugin) return part;
    }
    return of_tag.emplace_back(
        Part{{std::string(value.tag), std::string(value.plugin), std::string(value.metadata)},
             value.has_number,
             is_plain_scalar,
             !StepRules::belongs_to_no_step(value.plugin),
             value});
  }

  void take(Share& other, const Timeline& timeline) {
    if (parts.empty()) {
      std::swap(tags, other.tags);
      std::swap(parts, other.parts);
    }
    for (std::size_t tag = 0; tag < other.parts.size(); ++tag) {
      std::vector<Part>& own = parts_of(other.tags[tag]);
      for (Part& part : other.parts[tag]) add_part(own, std::move(part), timeline);
    }
    starts.insert(starts.end(), other.starts.begin(), other.starts.end());
    kept.add(other.kept);
    other = Share();
  }

  EventDecoder decoder;
  NameNumbers tags;
  std::vector<std::vector<Part>> parts;
  std::vector<Run::Restart> starts;
  Coverage kept;
};

/// One reading of a run's files, by name.
class Scan {
 public:
  Scan(Run& run, const LogOptions& options)
      : run_(run),
        timeline_(*run.timeline),
        options_(options),
        rules_(options),
        shares_(RecordReader::max_workers()) {}

  /// Returns false if it has marked a file as damaged, and a new Scan must begin again.
  bool read_first(const OnRead& on_read, std::vector<std::string>& notes) {
    for (RecordsToRead& stretch : timeline_.files) stretch.first_record = UINT64_MAX;
    std::uint64_t first_record = 0;
    for (std::size_t number = 0; number < run_.files.size(); ++number) {
      Run::EventFile& file = run_.files[number];
      RecordsToRead& stretch = timeline_.files[number];
      stretch.first_record = first_record;
      const auto visit = [&](const RecordBlock& block, std::size_t worker) {
        decode(block, number, {}, shares_[worker]);
        if (on_read) on_read(block.frames.size());
      };
      try {
        will_read_runs({&run_, 1}, number);
        stretch.end = read_event_file(file, open_unchanged(file, stretch.begin), stretch.begin,
                                      stretch.limit, visit, {}, notes);
      } catch (const Error& error) {
        if (is_stray(file, error)) {
          notes.push_back(file.path.string() + ": skipped: this is not an event file");
          continue;
        }
        const ErrorCode code = error.code();
        const bool is_damage = code == ErrorCode::Corrupt || code == ErrorCode::WrongKind ||
                               code == ErrorCode::Truncated || code == ErrorCode::Unsupported;
        if (!is_damage || !options_.skip_damage || file.is_damaged || file.copy) throw;
        file.is_damaged = true;
        return false;
      }
      if (file.size == 0) notes.push_back(file.path.string() + ": the file is empty");
      file.records = stretch.end.records - stretch.begin.records;
      first_record += file.records;
      end_file(stretch);
    }
    find_restarts();
    set_series();
    return true;
  }

  void read_once_more() {
    for (std::size_t file = 0; file < run_.files.size(); ++file) {
      if (run_.files[file].records == 0) continue;
      const Discards discards = options_.keep_discarded ? Discards() : timeline_.discards_in(file);
      const auto visit = [&](const RecordBlock& block, std::size_t worker) {
        decode(block, file, discards, shares_[worker]);
      };
      read_again(run_, file, visit, {});
      end_file(timeline_.files[file]);
    }
    set_series();
  }

 private:
  void decode(const RecordBlock& block, std::size_t file, const Discards& discards, Share& share) {
    RecordsToRead& stretch = timeline_.files[file];
    Coverage kept;
    const auto on_value = [&](const LogValue& value) {
      Part& part = share.part_of(value);
      part.last_read.step = value.step;
      part.last_read.record = value.record;
      const bool is_in_range = rules_.is_in_range(value);
      if (discards.contains(value)) {
        part.discarded += is_in_range ? 1 : 0;
        return;
      }
      kept.add(value, part.has_steps);
      if (is_in_range) add_point(part.series, value);
    };
    const auto on_other = [&](EventDecoder::Content content, Bytes, std::uint64_t record) {
      const double wall_time = share.decoder.wall_time();
      if (content == EventDecoder::Content::Start)
        share.starts.push_back({record, share.decoder.step(), wall_time});
      if (content == EventDecoder::Content::Version && record == stretch.record_base())
        stretch.opened_at = wall_time;
    };
    decode_block(block, run_.files[file], stretch.record_base(), share.decoder, on_value, on_other);
    share.kept.add(kept);
  }

  /// A file is added up before it joins the others, so that the result does not depend on timing.
  void end_file(RecordsToRead& stretch) {
    Share file;
    for (Share& share : shares_) file.take(share, timeline_);
    for (std::vector<Part>& of_tag : file.parts) {
      for (Part& part : of_tag) part.origin = part.first_read;
    }
    stretch.kept = file.kept;
    total_.take(file, timeline_);
  }

  void find_restarts() {
    std::ranges::sort(total_.starts, {}, &Run::Restart::record);
    run_.restarts = timeline_.find_restarts(total_.starts);
    for (const std::vector<Part>& of_tag : total_.parts) {
      for (const Part& part : of_tag) timeline_.check_clocks(part.origin, part.last_read);
    }
  }

  void set_series() {
    std::ranges::sort(total_.parts, {}, [](const std::vector<Part>& of_tag) -> const std::string& {
      return of_tag.front().series.tag;
    });
    run_.series.clear();
    run_.discarded = 0;
    for (std::vector<Part>& of_tag : total_.parts) {
      if (of_tag.size() > 1)
        std::ranges::stable_sort(of_tag, {},
                                 [](const Part& part) { return part.first_read.record; });
      const Series& first = of_tag.front().series;
      std::map<std::string_view, Series> by_plugin;
      by_plugin[first.plugin] = {.metadata = first.metadata, .is_default = true};
      for (const Part& part : of_tag) {
        const std::string& named = part.series.plugin;
        const auto plugin = plugin_for(named.empty() ? first.plugin : named, part.has_number);
        add_series(by_plugin[plugin], part.series, timeline_);
        if (part.discarded > 0 && is_selected(options_.filter.tags, first.tag))
          run_.discarded += part.discarded;
      }
      for (auto& [plugin, series] : by_plugin) {
        series.tag = first.tag;
        series.plugin = plugin;
        run_.series.push_back(std::move(series));
      }
    }
  }

  Run& run_;
  Timeline& timeline_;
  const LogOptions& options_;
  StepRules rules_;
  std::vector<Share> shares_;
  Share total_;
};

}  // namespace

std::vector<std::string> scan_run(Run& run, const LogOptions& options, const OnRead& on_read) {
  if (!run.timeline) run.timeline = std::make_shared<Run::Timing>(run.files.size());
  std::vector<std::string> notes;
  while (!Scan(run, options).read_first(on_read, notes)) notes.clear();

  if (const Series* const session = run.find(plugin::hparams_tag, plugin::hparams)) {
    try {
      run.hparams = decode_hparams(session->metadata);
    } catch (const Error& error) {
      notes.push_back(fmt::format("run {}: {}", run.name, error.cause()));
    }
  }
  return notes;
}

void settle_run(Run& run, const LogOptions& options) {
  const bool is_reordered = run.timeline->settle_stages();
  if (!is_reordered && (options.keep_discarded || !run.timeline->may_discard())) return;
  Scan(run, options).read_once_more();
  // Files that overlapped only in discarded steps are now known to follow each other.
  if (run.timeline->settle_stages()) Scan(run, options).read_once_more();
}

}  // namespace tfkeep::events
