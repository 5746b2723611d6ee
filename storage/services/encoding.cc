#include "storage/services/encoding.h"

#include <curl/curl.h>
#include <fmt/core.h>
#include <isa-l/crc.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <tfkeep/error.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <memory>

#include "base/text.h"

namespace tfkeep::storage {
namespace {

const unsigned char* octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

void require_digest(const unsigned char* result) {
  if (result == nullptr) throw Error(ErrorCode::Io, "OpenSSL cannot compute SHA-256");
}

}  // namespace

std::string url_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char each : text) {
    const bool is_letter = (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z');
    if (is_letter || is_digit(each) || std::string_view("-._~").find(each) != text.npos ||
        kept.find(each) != kept.npos) {
      encoded += each;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(each));
    }
  }
  return encoded;
}

std::string form_decoded(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return url_decoded(spaced);
}

std::string url_decoded(const std::string& text) {
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> decoded(
      curl_easy_unescape(nullptr, text.c_str(), 0, &size), curl_free);
  return {decoded.get(), static_cast<std::size_t>(size)};
}

std::string hex_of(std::string_view bytes) {
  std::string hex;
  for (const char each : bytes) hex += fmt::format("{:02x}", static_cast<unsigned char>(each));
  return hex;
}

std::string base64_of(std::string_view bytes) {
  std::string encoded((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(room_in(encoded), octets(bytes), static_cast<int>(bytes.size()));
  return encoded;
}

std::string base64url_of(std::string_view bytes) {
  std::string encoded = base64_of(bytes);
  std::erase(encoded, '=');
  std::ranges::replace(encoded, '+', '-');
  std::ranges::replace(encoded, '/', '_');
  return encoded;
}

std::string checksum_of(Bytes content) {
  const std::uint32_t crc = ~crc32_iscsi(const_cast<unsigned char*>(octets(text_of(content))),
                                         static_cast<int>(content.size()), ~0U);
  std::string big_endian(sizeof crc, '\0');
  store(big_endian.data(), __builtin_bswap32(crc));
  return base64_of(big_endian);
}

std::string sha256_of(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  require_digest(SHA256(octets(bytes), bytes.size(), room_in(digest)));
  return digest;
}

std::string hmac_sha256_of(std::string_view key, std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  require_digest(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), octets(bytes),
                      bytes.size(), room_in(digest), nullptr));
  return digest;
}

std::string rsa_sha256_signature(std::string_view pem_key, std::string_view bytes) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(
      BIO_new_mem_buf(pem_key.data(), static_cast<int>(pem_key.size())), BIO_free);
  char no_password[] = "";  // Without one, OpenSSL would ask at the terminal.
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(text.get(), nullptr, nullptr, no_password), EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  if (!key || EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1)
    return {};
  std::string signature(static_cast<std::size_t>(EVP_PKEY_size(key.get())), '\0');
  std::size_t size = signature.size();
  if (EVP_DigestSign(context.get(), room_in(signature), &size, octets(bytes), bytes.size()) != 1)
    return {};
  return signature.substr(0, size);
}

double iso_time(const std::string& text) {
  std::tm time{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) return 0;
  double fraction = 0;
  if (*rest == '.') rest = std::from_chars(rest, text.data() + text.size(), fraction).ptr;
  std::tm zone{};
  strptime(rest, "%z", &zone);
  return static_cast<double>(timegm(&time) - zone.tm_gmtoff) + fraction;
}

}  // namespace tfkeep::storage
