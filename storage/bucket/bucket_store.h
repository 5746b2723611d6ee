#pragma once

#include "storage/store.h"

namespace tfkeep::storage {

/// The store of every scheme that has a Service.
Store& bucket_store();

}  // namespace tfkeep::storage
