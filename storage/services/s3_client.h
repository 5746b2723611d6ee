#pragma once

// Addresses, signs and repeats S3's requests, and explains their failures.

#include <mutex>

#include "storage/services/aws_signature.h"

namespace tfkeep::storage {

struct S3Call {
  Request request;  ///< Without its URL.
  Query query;
  bool is_on_bucket = false;  ///< The key is only for messages.
  /// S3 may say 200 before it has done the work, and then send an error as the body.
  bool may_fail_late = false;
};

class S3Client {
 public:
  /// Returns a success, or a reply with one of the `expected` statuses. Throws for all else.
  Reply send(const ObjectName& name, const S3Call& call, std::initializer_list<long> expected = {});

 private:
  struct Place {
    std::string endpoint;  ///< Empty for AWS's own.
    std::string region;
    std::string ca_bundle;
  };
  Place place_of(const std::string& bucket);
  /// Whether the reply names the bucket's region, and it is not `used`.
  bool learns_region(const std::string& bucket, const Reply& reply, const std::string& used);

  CredentialCache credentials_;
  std::mutex mutex_;
  std::string settings_;
  Place usual_place_;
  std::map<std::string, std::string> regions_;
};

}  // namespace tfkeep::storage
