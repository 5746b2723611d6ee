#pragma once

#include "storage/services/credential_cache.h"

namespace tfkeep::storage {

/// An access token: from TFKEEP_GOOGLE_TOKEN_COMMAND, or else from the application default
/// credentials, as Google's own libraries find them.
Credentials find_google_credentials();

/// Differs once the environment would give other credentials.
std::string google_fingerprint();

}  // namespace tfkeep::storage
