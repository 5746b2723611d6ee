#pragma once

// Reading a run that has been scanned, in the order in which it happened.

#include <tfkeep/event_log.h>

#include <functional>

#include "events/read/event_decoder.h"

namespace tfkeep::events {

/// Decides by their steps which values the filter takes.
class StepRules {
 public:
  explicit StepRules(const LogOptions& options)
      : first_(options.filter.first_step.value_or(INT64_MIN)),
        last_(options.filter.last_step.value_or(INT64_MAX)) {}

  [[nodiscard]] bool is_in_range(const LogValue& value) const {
    return (value.step >= first_ && value.step <= last_) || belongs_to_no_step(value.plugin);
  }
  static bool belongs_to_no_step(std::string_view plugin);

 private:
  std::int64_t first_, last_;
};

/// The plugin of a value that names `plugin`, or takes it from its tag's first value.
inline std::string_view plugin_for(std::string_view plugin, bool has_number) {
  return plugin == plugin::scalars && !has_number ? std::string_view() : plugin;
}

/// The place of one of a run's series among them.
inline std::size_t number_in(const Run& run, const Series& series) {
  return static_cast<std::size_t>(&series - run.series.data());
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

/// The same in order, with the plugin that each value names itself, and of every tag.
void read_values(const Run& run, const LogOptions& options,
                 const std::function<void(LogValue&)>& visit);

}  // namespace tfkeep::events
