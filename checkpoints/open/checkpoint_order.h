#pragma once

// The one order of checkpoints, which checkpoint_analysis.h describes.

#include <tfkeep/checkpoint_analysis.h>

#include <memory>
#include <optional>
#include <vector>

namespace tfkeep::checkpoints {

/// Like saved_checkpoints(), but a folder without a run of its own also has those that lie in a
/// subfolder each, as in Hugging Face's "checkpoint-500".
std::vector<SavedCheckpoint> run_checkpoints(const std::filesystem::path& folder);

/// Like saved_checkpoints(), for these only and in their order.
std::vector<SavedCheckpoint> named_checkpoints(const std::vector<std::filesystem::path>& paths);

/// The indices of `saved`, oldest first, as checkpoints_by_age() orders them.
std::vector<std::size_t> order_by_age(const std::vector<SavedCheckpoint>& saved);

/// The same for those that the user named, which stay as they are unless they are of one run whose
/// order is known: a shell puts 1000 before 500. Throws if only file times speak for such an order.
std::vector<std::size_t> order_of_named(const std::vector<SavedCheckpoint>& saved);

/// What to do about a checkpoint that may be among the newest, but is not named like the run.
enum class Outsiders { Refuse, PassOver };

/// As last_checkpoints().
std::vector<std::filesystem::path> last_of_run(const std::filesystem::path& folder,
                                               std::size_t count, Outsiders outsiders);

struct Newest {
  const TensorSource* source;
  /// What order_of_named() would throw, if the choice rests on a shell's order.
  std::optional<Error> doubt;
};

/// Of checkpoints that the user named. Where the order does not say, the one named later is newer.
/// Clocks and names count only within one run.
Newest newest_of(const std::vector<std::shared_ptr<const TensorSource>>& sources);

}  // namespace tfkeep::checkpoints
