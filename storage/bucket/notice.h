#pragma once

// What an object holds between being a file of an old set and a file of the new one, so that no
// program reads a mixture. No reader takes it for records, or even for text.

#include <tfkeep/file.h>

#include <string>

namespace tfkeep::storage {

/// Each differs from the others, and so has another ETag.
std::string new_notice();
void refuse_notice(const File& file);

}  // namespace tfkeep::storage
