#pragma once

// Each of these reads logs and writes a folder that is whole or absent. An earlier output inside an
// input is not read. With `replace`, it takes the place of such an earlier output in the folder.

#include <tfkeep/event_log.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tfkeep {

struct FolderReport {
  std::uint64_t runs = 0;   ///< That were written.
  std::uint64_t items = 0;  ///< Values, or for extract_files(), files.
  /// What the user should be told, after EventLog::notes().
  std::vector<std::string> notes;
};

/// An old and a new name. If both end in "*", what follows the old start is kept.
using Renaming = std::pair<std::string, std::string>;

struct ConvertLogOptions {
  LogOptions read;
  /// The first that fits applies. Runs that end up with one name are merged, the earliest first.
  std::vector<Renaming> run_names;
  std::vector<Renaming> tag_names;
  bool merge = false;  ///< Put all runs in one.
  /// Keep the first of each so many points of a series, and its last.
  std::uint64_t every = 1;
  /// Keep at most so many evenly spread points of a series, its last among them.
  std::optional<std::uint64_t> most_points;
  bool replace = false;
};

/// Copies values, bit for bit, to one event file for each run. The projector's and the
/// profiler's files go along, unless the filter names tags or plugins.
FolderReport convert_log(const std::vector<std::filesystem::path>& inputs,
                         const std::filesystem::path& output,
                         const ConvertLogOptions& options = {});

struct ReduceLogOptions {
  LogOptions read;
  /// Leave out the steps that fewer seeds logged.
  std::uint64_t least_seeds = 1;
  bool replace = false;
};

/// Writes the runs "mean", "std", "min" and "max" of each scalar at each step, across seeds. Each
/// input is a seed; or, if there is only one, each folder in it. Runs within the seeds stay apart,
/// as in "mean/validation". Where a seed repeats a step its last value counts. "std" is the sample
/// standard deviation, and needs two seeds.
FolderReport reduce_log(const std::vector<std::filesystem::path>& inputs,
                        const std::filesystem::path& output, const ReduceLogOptions& options = {});

/// Writes images, audio, text (Markdown), graphs (GraphDef) and Keras models (JSON) to
/// `<run>/<tag>/<step>.<suffix>`, and profiler traces, also as Chrome trace JSON, to
/// `<run>/traces`. The filter's plugin "traces" picks those.
FolderReport extract_files(const std::vector<std::filesystem::path>& inputs,
                           const std::filesystem::path& output, const LogOptions& options = {},
                           bool replace = false);

}  // namespace tfkeep
