#pragma once

#include <filesystem>
#include <functional>
#include <vector>

namespace tfkeep {

/// Gives finished files of one folder their `names`, by calling publish(index) for each, and syncs
/// the folder. The files in `old` step aside first, so that a failure can put them back and a kill
/// never leaves a set that looks whole but is half old.
void publish_together(const std::vector<std::filesystem::path>& names,
                      const std::function<void(std::size_t index)>& publish,
                      std::vector<std::filesystem::path> old);

}  // namespace tfkeep
