#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>

#include <algorithm>
#include <utility>

#include "storage/store.h"
#include "tensor_bundle/bundle/checkpoint_files.h"
#include "tensor_bundle/folder/state_file.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

/// Of each name the highest number, and of those the one that was written last.
std::optional<Path> newest_numbered_in(const Path& folder) {
  if (!storage::is_folder(folder)) return std::nullopt;
  std::map<std::string, std::pair<std::int64_t, Path>> highest;
  for (const Path& prefix : checkpoints_in(folder)) {
    if (const auto name = parse_numbered_name(prefix.filename().native()))
      highest[name->stem] = std::max(highest[name->stem], {name->number, prefix});
  }
  std::optional<std::pair<double, Path>> newest;
  for (const auto& [stem, numbered] : highest) {
    const Path& prefix = numbered.second;
    const std::pair written(storage::status_of(index_path(prefix)).modified, prefix);
    if (storage::is_file(index_path(prefix)) && newest < written) newest = written;
  }
  return newest ? std::optional(newest->second) : std::nullopt;
}

std::optional<Path> newest_that_exists(const Path& folder,
                                       const std::optional<CheckpointState>& state) {
  for (const Path& prefix : state ? newest_first(*state) : std::vector<Path>()) {
    if (main_file_of(prefix)) return prefix;
  }
  return newest_numbered_in(folder);
}

}  // namespace

std::optional<Path> latest_checkpoint(const Path& folder) {
  for (;;) {
    const auto state = get_checkpoint_state(folder);
    if (state && main_file_of(state->latest)) return state->latest;
    std::optional<Path> found = newest_that_exists(folder, state);
    if (!found) storage::throw_if_denied(folder / state_file_name);
    // If the state has changed, a manager has replaced the latest meanwhile: look again.
    if (!state || recorded_latest(folder) == state->latest) return found;
  }
}

}  // namespace tfkeep
