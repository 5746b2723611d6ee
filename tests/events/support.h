#pragma once

#include <gmock/gmock.h>
#include <tfkeep/event_log.h>
#include <tfkeep/summary_writer.h>

#include <numeric>

#include "tests/support/support.h"

namespace tfkeep::test {

inline std::vector<std::int64_t> steps_in(const std::filesystem::path& folder, std::string_view tag,
                                          const LogOptions& options = {}) {
  std::vector<std::int64_t> steps;
  for (const LogPoint& point : EventLog(folder, options).scalars(".", tag)) {
    steps.push_back(point.step);
  }
  return steps;
}

inline std::vector<std::int64_t> steps_below(std::size_t end) {
  std::vector<std::int64_t> steps(end);
  std::iota(steps.begin(), steps.end(), 0);
  return steps;
}

inline void log_steps(SummaryWriter& writer, std::string_view tag, int first, int end) {
  for (int step = first; step < end; ++step) writer.add_scalar(tag, step, step);
}

}  // namespace tfkeep::test
