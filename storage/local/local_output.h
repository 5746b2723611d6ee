#pragma once

#include <memory>

#include "storage/output.h"

namespace tfkeep::storage {

/// Prepares the files under hidden names beside their destination, and commits by renaming.
std::unique_ptr<Output> begin_local_output(const Destination& destination);

}  // namespace tfkeep::storage
