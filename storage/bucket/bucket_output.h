#pragma once

#include <memory>
#include <string>

#include "storage/output.h"

namespace tfkeep::storage {

std::unique_ptr<Output> begin_bucket_output(const Destination& destination);

/// What an object's labels hold for a Destination's mark, since headers cannot hold any text.
std::string label_for_mark(std::string_view mark);

}  // namespace tfkeep::storage
