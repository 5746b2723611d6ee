#pragma once

#include <vector>

#include "base/paths.h"

namespace tfkeep::storage {

/// What a shell would make of a URL with a `*`, if it could look into buckets and put "p2" before
/// "p10". Any other path, and one that matches nothing, stays as it is.
std::vector<Path> expand_url(const Path& pattern);

}  // namespace tfkeep::storage
