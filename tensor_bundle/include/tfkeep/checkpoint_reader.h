#pragma once

#include <tfkeep/tensor_source.h>
#include <tfkeep/variable.h>

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace tfkeep {

/// Opens a bundle or a V1 checkpoint, reading only its index.
///
/// `path` is taken literally, and may be a prefix, any of the checkpoint's files, a SavedModel
/// folder, a folder with a state file (for its latest), or a folder with just one checkpoint.
/// Throws NotFound or WrongKind if it is none of these; Truncated or Corrupt if the index is.
std::unique_ptr<TensorSource> load_checkpoint(const std::filesystem::path& path);

std::vector<TensorInfo> list_variables(const std::filesystem::path& path);

/// One tensor. A name may end in ":0", as TensorFlow 1's do.
Tensor load_variable(const std::filesystem::path& path, std::string_view name);

/// From the checkpoint's names to the program's: `{"old/w", "new/w"}` for one variable, or
/// `{"old/", "new/"}` for every variable of the program under `new/`, where "/" is the root.
using AssignmentMap = std::vector<std::pair<std::string, std::string>>;

/// Fills the variables that `assignments` names, each part from its own slice of the stored
/// tensor. If one is absent, or of another dtype or shape, it throws before filling any.
void init_from_checkpoint(const std::filesystem::path& path, const AssignmentMap& assignments,
                          const NamedVariables& variables);

/// The prefixes of the checkpoints that lie in `folder`, listed in its state file or not, by name.
std::vector<std::filesystem::path> checkpoints_in(const std::filesystem::path& folder);

}  // namespace tfkeep
