#include "events/run_scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "events/log_finder.h"
#include "events/run_reader.h"

namespace tfkeep {
namespace {

/// Whether `point` beats `best`, where `better` orders values. The earlier wins a tie.
template <class Better>
bool beats(const LogPoint& point, const LogPoint& best, Better better) {
  if (better(point.value, best.value)) return true;
  if (std::isnan(point.value) != std::isnan(best.value)) return std::isnan(best.value);
  return !better(best.value, point.value) && point.record < best.record;
}

/// Adds a point that follows all of the series' others.
void add_point(Series& series, const LogPoint& point) {
  if (series.points++ == 0) series.first = series.lowest = series.highest = point;
  series.last = point;
  series.least_step = std::min(series.least_step, point.step);
  series.greatest_step = std::max(series.greatest_step, point.step);
  if (std::isnan(point.value)) return;
  if (!(point.value >= series.lowest.value)) series.lowest = point;
  if (!(point.value <= series.highest.value)) series.highest = point;
}

void add_series(Series& total, const Series& part) {
  if (total.metadata.empty()) total.metadata = part.metadata;
  if (part.points == 0) return;
  const bool is_first = total.points == 0;
  total.points += part.points;
  total.least_step = std::min(total.least_step, part.least_step);
  total.greatest_step = std::max(total.greatest_step, part.greatest_step);
  if (is_first || part.first.record < total.first.record) total.first = part.first;
  if (is_first || part.last.record > total.last.record) total.last = part.last;
  if (is_first || beats(part.lowest, total.lowest, std::less{})) total.lowest = part.lowest;
  if (is_first || beats(part.highest, total.highest, std::greater{})) total.highest = part.highest;
}

/// What one worker saw of the values of one tag that name the same plugin, or none.
struct Part {
  Series series;
  bool has_number = false;
  bool is_plain_scalar = false;
  std::uint64_t first_record = 0;  // Even if that value does not count.
  std::uint64_t discarded = 0;
};

/// A worker's share of a run. Shares add up in any order, so no block waits for another's decoding.
struct alignas(128) Share {
  Part& part_of(const LogValue& value) {
    const std::uint32_t number = tags.number_of(value.tag);
    if (number == parts.size()) parts.emplace_back();
    const bool is_plain_scalar = value.form == LogValue::Form::Number;
    for (Part& part : parts[number]) {
      if (part.is_plain_scalar && is_plain_scalar) return part;
      if (part.has_number == value.has_number && part.series.plugin == value.plugin) return part;
    }
    return parts[number].emplace_back(
        Part{{std::string(value.tag), std::string(value.plugin), std::string(value.metadata)},
             value.has_number,
             is_plain_scalar,
             value.record});
  }

  EventDecoder decoder;
  NameTable tags;
  std::vector<std::vector<Part>> parts;
  std::vector<Run::Restart> starts;
};

bool would_discard(const Run& run, const Run::Restart& restart) {
  return std::ranges::any_of(run.series, [&](const Series& series) {
    return series.greatest_step >= restart.step && series.first.record < restart.record;
  });
}

void add_up(std::vector<Share>& shares, const LogOptions& options, Run& run,
            std::vector<std::string>& notes) {
  std::vector<const Part*> parts;
  std::vector<Run::Restart> starts;
  for (const Share& share : shares) {
    for (const auto& of_tag : share.parts) {
      for (const Part& part : of_tag) parts.push_back(&part);
    }
    starts.insert(starts.end(), share.starts.begin(), share.starts.end());
  }
  std::ranges::sort(starts, {}, &Run::Restart::record);
  run.restarts.assign(starts.begin() + (starts.empty() ? 0 : 1), starts.end());
  std::ranges::stable_sort(parts, [](const Part* left, const Part* right) {
    return std::tie(left->series.tag, left->first_record) <
           std::tie(right->series.tag, right->first_record);
  });

  run.series.clear();
  run.discarded = 0;
  for (auto part = parts.begin(); part != parts.end();) {
    const Series& first = (*part)->series;
    std::map<std::string_view, Series> by_plugin;
    by_plugin[first.plugin] = {.metadata = first.metadata, .is_default = true};
    for (; part != parts.end() && (*part)->series.tag == first.tag; ++part) {
      const std::string& named = (*part)->series.plugin;
      const auto plugin = plugin_for(named.empty() ? first.plugin : named, (*part)->has_number);
      add_series(by_plugin[plugin], (*part)->series);
      if ((*part)->discarded > 0 && is_selected(options.filter.tags, first.tag)) {
        run.discarded += (*part)->discarded;
      }
    }
    for (auto& [plugin, series] : by_plugin) {
      series.tag = first.tag;
      series.plugin = plugin;
      run.series.push_back(std::move(series));
    }
  }
  if (!starts.empty() && starts[0].record >= run.files[0].records && !options.keep_discarded &&
      would_discard(run, starts[0])) {
    notes.push_back(fmt::format(
        "run {} was resumed at step {}, but TensorBoard does not count a run's first START as a "
        "restart, so any earlier points from that step on are kept",
        quote(run.name), starts[0].step));
  }
}

/// Returns false if it has marked a file as damaged, and must begin again.
bool try_scan(Run& run, const LogOptions& options, bool is_first_try,
              const std::function<void(std::uint64_t)>& on_read, std::vector<std::string>& notes) {
  std::vector<Share> shares(RecordReader::max_workers());
  const StepRules rules(run, options);
  std::uint64_t first_record = 0;
  for (Run::EventFile& file : run.files) {
    const auto decode = [&](const RecordBlock& block, std::size_t worker) {
      Share& share = shares[worker];
      const auto on_value = [&](const LogValue& value) {
        Part& part = share.part_of(value);
        if (!rules.is_in_range(value)) return;
        if (rules.is_discarded(value)) {
          ++part.discarded;
        } else {
          add_point(part.series, value);
        }
      };
      decode_block(block, file, first_record, share.decoder, on_value,
                   [&](EventDecoder::Content content, Bytes, std::uint64_t record) {
                     if (content != EventDecoder::Content::Start) return;
                     share.starts.push_back({record, share.decoder.step()});
                   });
      if (is_first_try) on_read(block.frames.size());
    };
    try {
      const std::uint64_t limit = is_first_try ? UINT64_MAX : file.records;
      file.records = std::min(limit, read_event_file(file, limit, decode, {}, notes));
    } catch (const Error& error) {
      if (is_stray(file, error)) {
        notes.push_back(file.path.string() + ": skipped: this is not an event file");
        continue;
      }
      const ErrorCode code = error.code();
      const bool is_damage = code == ErrorCode::Corrupt || code == ErrorCode::WrongKind ||
                             code == ErrorCode::Truncated || code == ErrorCode::Unsupported;
      if (!is_damage || !options.skip_damage || file.is_damaged || file.copy) throw;
      file.is_damaged = true;
      return false;
    }
    if (file.size == 0) notes.push_back(file.path.string() + ": the file is empty");
    first_record += file.records;
  }
  add_up(shares, options, run, notes);
  return true;
}

}  // namespace

std::vector<std::string> scan_run(Run& run, const LogOptions& options,
                                  const std::function<void(std::uint64_t)>& on_read) {
  std::vector<std::string> notes;
  while (!try_scan(run, options, true, on_read, notes)) notes.clear();

  // What a restart discards is known only once it has been read.
  const auto is_affected = [&](const Run::Restart& restart) { return would_discard(run, restart); };
  if (!options.keep_discarded && std::ranges::any_of(run.restarts, is_affected)) {
    std::vector<std::string> repeated;
    while (!try_scan(run, options, false, on_read, repeated)) repeated.clear();
  }

  if (const Series* const session = run.find(plugin::hparams_tag, plugin::hparams)) {
    try {
      run.hparams = decode_hparams(session->metadata);
    } catch (const Error& error) {
      notes.push_back(fmt::format("run {}: {}", run.name, error.cause()));
    }
  }
  return notes;
}

}  // namespace tfkeep
