#pragma once

// What the numbers in a checkpoint's name say about its place in a run.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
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

/// The numbers that say which model a name is of, and not how far it has come: a seed, a fold, a
/// trial or a process's rank.
std::vector<std::string_view> model_numbers(std::string_view name);

/// A name's counts in order of importance: as they stand, if a date in it has its day first, and if
/// that has its month first. A reading that does not fit is absent.
using NameReadings = std::array<std::optional<Counts>, 3>;

NameReadings readings_of(const std::string& name);

}  // namespace tfkeep::checkpoints
