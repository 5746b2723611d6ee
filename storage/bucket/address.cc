#include "storage/bucket/address.h"

#include <fmt/core.h>
#include <tfkeep/url.h>

#include <cstdlib>
#include <map>
#include <random>

#include "base/module_loader.h"
#include "base/text.h"
#include "base/threads/gate.h"
#include "storage/bucket/read_cache.h"
#include "storage/bucket/requests.h"
#include "storage/bucket/traffic.h"
#include "storage/paths.h"

// Defined if the program links tfkeep::buckets.
#pragma weak tfkeep_bucket_service

namespace tfkeep {
namespace storage {
namespace {

using ServiceEntry = decltype(&tfkeep_bucket_service);

std::map<std::string, Service*, std::less<>>& added_services() {
  static auto* const services = new std::map<std::string, Service*, std::less<>>;
  return *services;
}

ServiceEntry load_services() {
  ServiceEntry entry = tfkeep_bucket_service;
  if (entry == nullptr) {
    entry = reinterpret_cast<ServiceEntry>(
        load_module({.name = "bucket",
                     .variables = "TFKEEP_BUCKET",
                     .file = "buckets.so",
                     .entry = "tfkeep_bucket_service",
                     .remedy = "install libcurl and pugixml, link tfkeep::buckets, or set "
                               "TFKEEP_BUCKET_MODULE to the path of buckets.so"}));
  }
  return entry;
}

/// What hide_secrets() has taken out, by the tag that stands for it.
struct HiddenSecrets {
  Gate gate{"the list of signed addresses"};
  std::map<std::string, std::pair<std::string, std::string>> by_tag;
  std::map<std::string, std::string> tags;  ///< So that one address always gives one path.
};

HiddenSecrets& hidden_secrets() {
  static auto* const secrets = new HiddenSecrets;
  return *secrets;
}

/// The parts of "SCHEME://AUTHORITY/REST".
struct UrlParts {
  explicit UrlParts(const Path& url) : scheme(scheme_of(url)) {
    std::string_view text = std::string_view(url.native()).substr(scheme.size() + 1);
    text.remove_prefix(text.starts_with("//") ? 2 : 1);
    authority = text.substr(0, text.find_first_of("/?"));
    rest = text.substr(authority.size() + (text.substr(authority.size()).starts_with('/') ? 1 : 0));
  }
  std::string scheme;
  std::string authority;
  std::string rest;
};

}  // namespace

bool is_web_scheme(std::string_view scheme) { return scheme == "http" || scheme == "https"; }

bool is_bucket_scheme(std::string_view scheme) {
  return scheme == "s3" || scheme == "gs" || is_web_scheme(scheme) ||
         added_services().contains(scheme);
}

ObjectName object_name_of(const Path& url) {
  const UrlParts parts(url);
  ObjectName name{parts.scheme, parts.authority, parts.rest};
  if (name.bucket.empty()) {
    throw Error(ErrorCode::InvalidArgument, Location{url}, "this URL names no bucket or host",
                fmt::format("write it as {}://NAME/PATH", name.scheme));
  }
  const bool is_web = is_web_scheme(name.scheme);
  if (name.bucket.find('@') != std::string::npos ||
      (is_web && name.key.find('?') != std::string::npos)) {
    throw Error(ErrorCode::InvalidArgument, "a URL with a login or a query would show in messages",
                is_web ? "pass it through tfkeep::hide_secrets() first"
                       : "put the credentials in the environment");
  }
  if (!is_web) {
    name.key = (Path("/" + name.key) / "").lexically_normal().parent_path().relative_path();
  } else if (const std::size_t tag = name.bucket.find('#'); tag != std::string::npos) {
    HiddenSecrets& secrets = hidden_secrets();
    const Turn turn(secrets.gate);
    const auto found = secrets.by_tag.find(name.bucket.substr(tag + 1));
    if (found == secrets.by_tag.end()) {
      throw Error(ErrorCode::InvalidArgument, Location{url},
                  "this stands for a signed address only in the process that was given that",
                  "give the whole address");
    }
    std::tie(name.login, name.query) = found->second;
  }
  return name;
}

ObjectName contents_of(const ObjectName& name) {
  return name.with_key(name.key.empty() ? "" : name.key + '/');
}

Service& service_of(const ObjectName& name) {
  // A program that has used OpenSSL before us tears it down at exit.
  [[maybe_unused]] static const int once = std::atexit([] {
    stop_reading_ahead();
    join_ending_threads();
  });
  if (const auto added = added_services().find(name.scheme); added != added_services().end())
    return *added->second;
  static const ServiceEntry entry = load_services();
  static constexpr ServiceHost host{throw_if_stopped, side_by_side, tidy, count_sent};
  return *entry(name.scheme.c_str(), &host);
}

void add_service(const std::string& scheme, Service& service) {
  added_services()[scheme] = &service;
}

Error missing_object(const Path& url) {
  return {ErrorCode::NotFound, Location{url}, "there is no such object or folder",
          "check the path"};
}

Error overtaken(const Path& url) {
  return {ErrorCode::Io, Location{url},
          "another writer has written this at the same time, and came first",
          "write it again, if this version should be the one that stays"};
}

std::string random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

}  // namespace storage

std::filesystem::path hide_secrets(const std::filesystem::path& url) {
  using namespace storage;
  std::string text = url;
  text.erase(0, text.find_first_not_of(" \t\n"));  // As a pasted address may have.
  const std::size_t colon = std::min(text.find(':'), text.size());
  text.replace(0, colon, in_lower_case(text.substr(0, colon)));
  if (scheme_of(text).empty() || (!is_url(text) && text.compare(colon, 3, "://") != 0)) return url;
  const UrlParts parts(text);
  if (!is_web_scheme(parts.scheme)) {
    // Such a URL is refused later. A secret key may hold a slash.
    const std::size_t at = text.find('@');
    const bool has_login = at != text.npos && parts.authority.find_first_of(":@") != text.npos;
    if (has_login) text = parts.scheme + "://***" + text.substr(at);
    if (is_url(text)) return text;
    return has_login || text.find('?') != text.npos ? Path(text.substr(0, text.find('?'))) : url;
  }
  if (text == url && text.find_first_of("@?#") == text.npos) return url;
  const std::string rest = parts.rest.substr(0, parts.rest.find('#'));
  const std::size_t at = parts.authority.rfind('@');
  const std::size_t question = rest.find('?');
  std::string host = parts.authority.substr(at + 1);
  if (at != std::string::npos || question != std::string::npos) {
    const std::string login = at != std::string::npos ? parts.authority.substr(0, at) : "";
    const std::string query = question != std::string::npos ? rest.substr(question + 1) : "";
    HiddenSecrets& secrets = hidden_secrets();
    const Turn turn(secrets.gate);
    std::string& tag = secrets.tags[login + ' ' + query];
    while (tag.empty()) {
      const std::string drawn = random_id().substr(0, 8);
      if (secrets.by_tag.try_emplace(drawn, login, query).second) tag = drawn;
    }
    host += '#' + tag;
  }
  return fmt::format("{}://{}/{}", parts.scheme, host, rest.substr(0, question));
}

}  // namespace tfkeep
