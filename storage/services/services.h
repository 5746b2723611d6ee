#pragma once

#include "storage/bucket/service.h"

namespace tfkeep::storage {

/// Each is the calling process's own.
Service& s3_service();
Service& gcs_service();
Service& web_service();

}  // namespace tfkeep::storage
