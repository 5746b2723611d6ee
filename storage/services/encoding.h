#pragma once

// The encodings and digests that the services' protocols use.

#include <string>
#include <string_view>

#include "base/bytes.h"

namespace tfkeep::storage {

/// Percent-encodes all but letters, digits, "-._~" and the characters of `kept`.
std::string url_encoded(std::string_view text, std::string_view kept = {});
std::string url_decoded(const std::string& text);
/// The same, and takes "+" for a space.
std::string form_decoded(std::string_view text);

std::string hex_of(std::string_view bytes);
std::string base64_of(std::string_view bytes);
/// Without padding, and with "-" and "_", as in a JSON Web Token.
std::string base64url_of(std::string_view bytes);

/// The CRC32C as both services want it: big-endian, in base 64.
std::string checksum_of(Bytes content);
std::string sha256_of(std::string_view bytes);
std::string hmac_sha256_of(std::string_view key, std::string_view bytes);
/// Empty if `pem_key` is no private key.
std::string rsa_sha256_signature(std::string_view pem_key, std::string_view bytes);

/// Unix seconds of a time such as "2027-01-02T03:04:05.678Z"; 0 if it is none.
double iso_time(const std::string& text);

}  // namespace tfkeep::storage
