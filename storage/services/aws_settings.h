#pragma once

// The region, the endpoint and the credentials, from where AWS's own tools find them.

#include <map>
#include <set>
#include <string>

#include "storage/services/credential_cache.h"

namespace tfkeep::storage {

/// The environment and the files ~/.aws/config and ~/.aws/credentials, as they are now.
class AwsSettings {
 public:
  /// Throws if the profile that the environment names does not exist.
  AwsSettings();

  /// Differs once the environment would give other settings.
  static std::string fingerprint();

  [[nodiscard]] std::string region() const;
  /// Where the service "s3" or "sts" is, if not at AWS; else empty.
  [[nodiscard]] std::string endpoint(const std::string& service) const;
  /// The file of the authorities that AWS's servers are checked against; usually empty.
  [[nodiscard]] std::string ca_bundle() const;
  [[nodiscard]] Credentials credentials() const;

 private:
  using Section = std::map<std::string, std::string>;
  void read(const std::string& text, bool is_config);
  [[nodiscard]] std::string value(const std::string& section, const std::string& name) const;
  [[nodiscard]] Credentials of_profile(const std::string& name, int depth) const;
  [[nodiscard]] Credentials of_role(Query form, const std::string& token_file,
                                    const Credentials& caller) const;
  [[nodiscard]] Credentials of_instance() const;
  /// The environment variable, or else the profile's setting.
  [[nodiscard]] std::string chosen(const char* variable_name, const char* setting) const;

  std::string profile_;
  std::map<std::string, Section> sections_;  ///< By names such as "profile default".
  std::set<std::string> with_keys_in_credentials_file_;
};

/// The host of one of AWS's own services, such as "s3.us-east-1.amazonaws.com".
std::string aws_host(const std::string& service, const std::string& region);

}  // namespace tfkeep::storage
