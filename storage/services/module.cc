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
  lent_host = host;
  const std::string_view name = scheme;
  return &(name == "s3" ? s3_service() : name == "gs" ? gcs_service() : web_service());
}
