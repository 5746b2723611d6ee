#pragma once

// AWS Signature Version 4. libcurl's own signs some of S3's requests wrongly.

#include <ctime>

#include "storage/services/credential_cache.h"
#include "storage/services/http.h"

namespace tfkeep::storage {

/// Adds the headers that sign all of `request`. Its URL must be encoded, with its query from
/// query_text(). The body is hashed unless a header x-amz-content-sha256 is there already.
void sign_for_aws(Request& request, const Credentials& credentials, const std::string& region,
                  const std::string& service, std::time_t now = std::time(nullptr));

}  // namespace tfkeep::storage
