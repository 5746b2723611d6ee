#pragma once

#include "storage/store.h"

namespace tfkeep::storage {

/// The store of every path that is no URL.
Store& local_store();

}  // namespace tfkeep::storage
