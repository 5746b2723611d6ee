#pragma once

#include <cstdint>

#include "storage/store.h"

namespace tfkeep::formats {

/// The first place at or after `offset` from which frames follow each other soundly for some
/// megabytes or to the end of the plain file; its size if there is none. It is 0 for offset 0.
///
/// A payload may itself hold that many frames, so this is a guess. Whoever reads up to such a place
/// must check that a record ends there.
std::uint64_t record_boundary(const File& file, std::uint64_t offset);

}  // namespace tfkeep::formats
