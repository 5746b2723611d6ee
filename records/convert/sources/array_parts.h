#pragma once

// Whether npy files are parts of their columns, as X_0, X_1, y_0 and y_1 may be, or a column each.

#include <string>
#include <vector>

#include "base/paths.h"

namespace tfkeep::records {

/// "X" for X_0.npy.
std::string column_of_part(const Path& file);
/// Files that have the same one hold the same rows.
Path part_of_arrays(const Path& file);

/// The files in the order of their rows if they are parts, and otherwise none. Throws if they fit
/// both ways, unless the `selected` features show which is meant. Those `of_one_split` are parts
/// even if each column has but one here.
std::vector<Path> arrays_part_by_part(std::vector<Path> files,
                                      const std::vector<std::string>& selected, bool of_one_split);

}  // namespace tfkeep::records
