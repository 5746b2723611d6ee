#pragma once

#include <tfkeep/event_log.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "storage/scratch_file.h"

namespace tfkeep::events {

/// Orders any number of points by step, keeping the order of those with equal steps. What does not
/// fit in a fixed amount of memory waits in a scratch file.
class StepSorter {
 public:
  struct Point {
    std::int64_t step;
    double wall_time;
    double value;
    std::uint32_t column;
    std::uint32_t source : 31;
    std::uint32_t is_float32 : 1;
  };

  explicit StepSorter(std::size_t most_in_memory = std::size_t{1} << 21)
      : most_in_memory_(most_in_memory) {}

  void add(const Point& point) {
    if (points_.size() == most_in_memory_) spill();
    points_.push_back(point);
  }

  /// Passes on all the points, and is empty afterwards.
  void drain(const std::function<void(const Point&)>& visit);

 private:
  void sort();
  void spill();
  void merge(const std::function<void(const Point&)>& visit);

  std::size_t most_in_memory_;
  std::vector<Point> points_;
  std::optional<storage::ScratchFile> scratch_;
  std::uint64_t spilled_ = 0;
};

/// The tags of the log's scalars, in order.
std::vector<std::string_view> scalar_tags(const EventLog& log);

/// Adds a run's scalars to `sorter`, each in the column that its tag has among scalar_tags().
void add_scalars(const EventLog& log, const Run& run, const std::vector<std::string_view>& tags,
                 std::uint32_t source, StepSorter& sorter);

}  // namespace tfkeep::events
