#include "storage/services/s3_client.h"

#include <fmt/core.h>

#include <algorithm>

#include "storage/services/aws_settings.h"
#include "storage/services/encoding.h"

namespace tfkeep::storage {
namespace {

bool is_among(std::string_view code, std::initializer_list<std::string_view> codes) {
  return std::ranges::find(codes, code) != codes.end();
}

/// A name that can stand in a host's, and that AWS's certificate covers.
bool is_host_label(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == name.npos;
}

std::string s3_error_code(const Reply& reply) {
  return reply.is_success() && reply.body.find("<Error>") == std::string::npos
             ? ""
             : xml_element(reply, "Code");
}

bool has_expired(std::string_view code) {
  return is_among(code, {"ExpiredToken", "TokenRefreshRequired"});
}

bool is_in_wrong_region(const Reply& reply, std::string_view code) {
  return reply.status == 301 || reply.status == 307 ||
         is_among(code, {"AuthorizationHeaderMalformed", "IllegalLocationConstraintException"});
}

[[noreturn]] void throw_s3_failure(const ObjectName& name, const Reply& reply,
                                   const Credentials& credentials, const std::string& region) {
  const std::string code = s3_error_code(reply);
  const auto error = [&](std::string cause, std::string remedy) {
    return http_error(name.path(), reply, code, std::move(cause), std::move(remedy));
  };
  if (has_expired(code)) throw error(credentials.owner() + " have expired", "sign in again");
  if (is_among(code,
               {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId"}))
    throw error(credentials.owner() + " are not valid here",
                "check the key, its secret and the endpoint");
  if (code == "RequestTimeTooSkewed") throw error("this machine's clock is wrong", "set it");
  if (is_in_wrong_region(reply, code))
    throw error("the bucket is not in the region " + region, "set AWS_REGION to the bucket's");
  if (code == "NoSuchBucket")
    throw as_not_found(error("there is no such bucket", "check its name, and AWS_ENDPOINT_URL"));
  if (code == "InvalidObjectState") throw error("the object is archived", "restore it first");
  if (reply.status == 403) {
    throw Denied(error("access is denied to " + credentials.owner(),
                       "check the bucket's policy, or choose credentials with AWS_PROFILE"));
  }
  throw error({}, {});
}

}  // namespace

S3Client::Place S3Client::place_of(const std::string& bucket) {
  const std::lock_guard lock(mutex_);
  if (std::string now = AwsSettings::fingerprint();
      now != settings_ || usual_place_.region.empty()) {
    const AwsSettings settings;
    usual_place_ = {settings.endpoint("s3"), settings.region(), settings.ca_bundle()};
    regions_.clear();
    settings_ = std::move(now);
  }
  Place place = usual_place_;
  if (regions_.contains(bucket)) place.region = regions_[bucket];
  return place;
}

bool S3Client::learns_region(const std::string& bucket, const Reply& reply,
                             const std::string& used) {
  std::string region = reply.header("x-amz-bucket-region");
  if (region.empty()) region = xml_element(reply, "Region");
  if (!is_host_label(region) || region == used) return false;
  const std::lock_guard lock(mutex_);
  regions_[bucket] = region;
  return true;
}

Reply S3Client::send(const ObjectName& name, const S3Call& call,
                     std::initializer_list<long> expected) {
  Credentials credentials;
  Place place;
  const auto make = [&] {
    place = place_of(name.bucket);
    credentials = credentials_.get(name.path(), AwsSettings::fingerprint(),
                                   [] { return AwsSettings().credentials(); });
    Request request = call.request;
    request.ca_bundle = place.ca_bundle;
    const std::string path = '/' + (call.is_on_bucket ? "" : url_encoded(name.key, "/"));
    const std::string host = aws_host("s3", place.region);
    request.url =
        place.endpoint.empty() && is_host_label(name.bucket)
            ? fmt::format("https://{}.{}{}", name.bucket, host, path)
            : fmt::format("{}/{}{}", place.endpoint.empty() ? "https://" + host : place.endpoint,
                          url_encoded(name.bucket), call.is_on_bucket ? "" : path);
    if (!call.query.empty()) request.url += '?' + query_text(call.query);
    if (!credentials.secret.empty()) sign_for_aws(request, credentials, place.region, "s3");
    return request;
  };
  const auto is_done = [&](const Reply& reply) {
    return reply.is_success() && !(call.may_fail_late && xml_element(reply, "ETag").empty());
  };
  bool has_moved = false;
  bool has_renewed = false;
  Reply reply = send_patiently(make, [&](const Reply& last) {
    if (last.is_success()) return !is_done(last);
    const std::string code = s3_error_code(last);
    if (is_passing_fault(last) ||
        is_among(code,
                 {"RequestTimeout", "ConditionalRequestConflict", "BadDigest", "IncompleteBody",
                  "XAmzContentChecksumMismatch", "XAmzContentSHA256Mismatch"}))
      return true;
    if (learns_region(name.bucket, last, place.region)) return !std::exchange(has_moved, true);
    // The reply to HEAD has no body, so an expired token shows only as a 400.
    const bool may_be_stale = has_expired(code) || (last.status == 400 && code.empty()) ||
                              (last.status == 403 && code != "AccessDenied" && !code.empty()) ||
                              (last.status == 403 && credentials.secret.empty());
    return may_be_stale && !std::exchange(has_renewed, true) && credentials_.forget(credentials);
  });
  const bool is_expected = std::ranges::find(expected, reply.status) != expected.end() &&
                           s3_error_code(reply) != "NoSuchBucket";
  if (is_done(reply) || is_expected) return reply;
  throw_s3_failure(name, reply, credentials, place.region);
}

}  // namespace tfkeep::storage
