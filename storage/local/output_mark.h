#pragma once

// Some files of an output, such as its splits or extracted images, have names that a user's files
// could have too. A mark in an extended attribute lets the output's next version tell which are its
// own to remove. A file loses its mark when it is changed or renamed, and gets none on a file
// system without such attributes; it is then left alone.

#include <string_view>

#include "base/paths.h"

namespace tfkeep::storage {

/// Marks the finished file `staged`, which will be published as `name`, as a part of `output`.
void set_mark(const Path& staged, const Path& name, std::string_view output);

bool is_marked(const Path& folder, const Path& name, std::string_view output);

}  // namespace tfkeep::storage
