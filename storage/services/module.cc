#include <openssl/crypto.h>

#include <atomic>

#include "storage/services/http.h"
#include "storage/services/services.h"

namespace tfkeep::storage {
namespace {

std::atomic<const ServiceHost*> lent_host{nullptr};

}  // namespace

const ServiceHost& service_host() { return *lent_host; }

}  // namespace tfkeep::storage

tfkeep::storage::Service* tfkeep_bucket_service(const char* scheme,
                                                const tfkeep::storage::ServiceHost* host) {
  using namespace tfkeep::storage;
  // Logs are flushed and saves finished after the exit handlers have run. Only OpenSSL's first use
  // can say so, and that may be for a signature.
  [[maybe_unused]] static const int once = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  lent_host = host;
  const std::string_view name = scheme;
  return &(name == "s3" ? s3_service() : name == "gs" ? gcs_service() : web_service());
}
