#pragma once

// What the numbers in a checkpoint's name say about its place in a run.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tfkeep::checkpoints {

using Counts = std::vector<std::int64_t>;

struct NumberedName {
  /// The name with "/" for each number, which the checkpoints of one run share.
  std::string pattern;
  /// Its whole numbers. One with a decimal point, as in "weights.02-0.35", is a metric.
  Counts counts;
};

/// `text` may start with folders.
NumberedName parse_name(std::string text);

/// A name's counts in order of importance: as they stand, if a date in it has its day first, and if
/// that has its month first. A reading that does not fit is absent.
using NameReadings = std::array<std::optional<Counts>, 3>;

NameReadings readings_of(const std::string& name);

}  // namespace tfkeep::checkpoints
