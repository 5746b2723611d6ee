#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>

namespace tfkeep::test {

/// The files directly in a folder, by name.
using FolderState = std::map<std::string, std::string>;

struct CrashStates {
  std::set<FolderState> during;
  std::set<FolderState> after_return;
};

/// Runs `action`, and gives all that `folder` could hold if the power failed before any of its file
/// calls, or afterwards. Unsynced bytes are lost, and any subset of the changes to the folder since
/// it was last synced may have reached the disk.
CrashStates crash_states_of(const std::filesystem::path& folder,
                            const std::function<void()>& action, bool has_links = true);

void lay_out(const FolderState& state, const std::filesystem::path& folder);

}  // namespace tfkeep::test
