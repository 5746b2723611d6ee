#include "storage/services/aws_settings.h"

#include <fmt/core.h>
#include <unistd.h>

#include <sstream>

#include "base/text.h"
#include "storage/services/aws_signature.h"
#include "storage/services/encoding.h"
#include "storage/services/settings.h"

namespace tfkeep::storage {
namespace {

std::string without_blanks(const std::string& text) {
  const std::size_t first = text.find_first_not_of(" \t\r");
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(" \t\r") + 1 - first);
}

Error no_aws_credentials(const std::string& cause, std::string remedy) {
  return {ErrorCode::Io, "no credentials for S3: " + cause, std::move(remedy)};
}

/// As a process, a container and an instance all give them.
Credentials aws_credentials_in(const std::string& document, std::string source) {
  const Json json = json_object(document);
  Credentials found{member(json, "AccessKeyId"), member(json, "SecretAccessKey"),
                    member(json, json.contains("Token") ? "Token" : "SessionToken")};
  if (found.key_id.empty() || found.secret.empty())
    throw no_aws_credentials(source + " gave no AccessKeyId and SecretAccessKey", "check it");
  if (const double expiry = iso_time(member(json, "Expiration")); expiry != 0)
    found.expiry = expiry;
  found.source = std::move(source);
  return found;
}

Credentials of_aws_environment() {
  Credentials found{.key_id = variable({"AWS_ACCESS_KEY_ID"}),
                    .secret = variable({"AWS_SECRET_ACCESS_KEY"}),
                    .session_token = variable({"AWS_SESSION_TOKEN"}),
                    .source = "the environment"};
  if (found.key_id.empty() == found.secret.empty()) return found;
  throw no_aws_credentials("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set",
                           "set both, or neither");
}

Credentials of_container() {
  const std::string relative = variable({"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"});
  Request request{.url = relative.empty() ? variable({"AWS_CONTAINER_CREDENTIALS_FULL_URI"})
                                          : "http://169.254.170.2" + relative,
                  .is_to_neighbour = true};
  if (request.url.empty()) return {};
  const std::string token_file = variable({"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"});
  const std::string token = token_file.empty() ? variable({"AWS_CONTAINER_AUTHORIZATION_TOKEN"})
                                               : required_text_in(token_file);
  if (!token.empty()) request.headers["authorization"] = token;
  const Reply reply = send_patiently([&] { return request; });
  if (reply.is_success()) return aws_credentials_in(reply.body, "the container's agent");
  throw http_error({}, reply, {}, "the container's agent gave no credentials for S3",
                   "check the task's or the pod's role");
}

}  // namespace

Credentials AwsSettings::of_instance() const {
  if (is_switched_on("AWS_EC2_METADATA_DISABLED")) return {};
  std::string server = without_last_slash(
      chosen("AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint"));
  if (server.empty()) server = "http://169.254.169.254";
  const Reply session =
      ask_neighbour({.method = "PUT",
                     .url = server + "/latest/api/token",
                     .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "60"}}});
  if (!session.is_success()) return {};
  const auto ask = [&](const std::string& role) {
    return ask_neighbour({.url = server + "/latest/meta-data/iam/security-credentials/" + role,
                          .headers = {{"x-aws-ec2-metadata-token", session.body}}});
  };
  const Reply roles = ask("");
  if (!roles.is_success()) return {};
  return aws_credentials_in(ask(roles.body.substr(0, roles.body.find('\n'))).body,
                            "the instance's role");
}

std::string aws_host(const std::string& service, const std::string& region) {
  return fmt::format("{}.{}.amazonaws.com{}", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

AwsSettings::AwsSettings() : profile_(variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"})) {
  read(text_in(settings_file("AWS_CONFIG_FILE", ".aws/config")).value_or(""), true);
  read(text_in(settings_file("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")).value_or(""),
       false);
  if (!profile_.empty() && !sections_.contains("profile " + profile_))
    throw no_aws_credentials("there is no profile " + profile_, "check AWS_PROFILE");
  if (profile_.empty()) profile_ = "default";
}

std::string AwsSettings::fingerprint() { return variables_starting("AWS_") + variable({"HOME"}); }

/// An indented line belongs to the setting above it, and is kept as "OUTER.INNER".
void AwsSettings::read(const std::string& text, bool is_config) {
  std::istringstream lines(text);
  std::string section;
  std::string outer;
  for (std::string raw; std::getline(lines, raw);) {
    const std::string line = without_blanks(raw);
    const std::size_t equals = line.find_first_of("=:");
    if (line.starts_with('[')) {
      std::string name = without_blanks(line.substr(1, line.find(']') - 1));
      if (is_config) std::erase_if(name, [](char each) { return each == '"' || each == '\''; });
      section = is_config && name != "default" ? name : "profile " + name;
      sections_.try_emplace(section);
      outer.clear();
    } else if (!section.empty() && equals != line.npos && line[0] != '#' && line[0] != ';') {
      const std::string name = in_lower_case(without_blanks(line.substr(0, equals)));
      const std::string setting = without_blanks(line.substr(equals + 1));
      if (raw[0] != ' ' && raw[0] != '\t') outer.clear();
      sections_[section][outer + name] = setting;
      if (!is_config && name == "aws_access_key_id") with_keys_in_credentials_file_.insert(section);
      if (outer.empty() && setting.empty()) outer = name + '.';
    }
  }
}

std::string AwsSettings::value(const std::string& section, const std::string& name) const {
  const auto found = sections_.find(section);
  return found == sections_.end() || !found->second.contains(name) ? "" : found->second.at(name);
}

std::string AwsSettings::chosen(const char* variable_name, const char* setting) const {
  const std::string found = variable({variable_name});
  return found.empty() ? value("profile " + profile_, setting) : found;
}

std::string AwsSettings::ca_bundle() const { return chosen("AWS_CA_BUNDLE", "ca_bundle"); }

std::string AwsSettings::region() const {
  for (const std::string& found :
       {variable({"AWS_REGION", "AWS_DEFAULT_REGION"}), value("profile " + profile_, "region")}) {
    if (!found.empty()) return found;
  }
  return "us-east-1";
}

std::string AwsSettings::endpoint(const std::string& service) const {
  const std::string profile = "profile " + profile_;
  const char* const own_variable = service == "s3" ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS";
  for (const std::string& found :
       {variable({own_variable, "AWS_ENDPOINT_URL"}),
        value("services " + value(profile, "services"), service + ".endpoint_url"),
        value(profile, "endpoint_url")}) {
    if (found.starts_with("http://") || found.starts_with("https://"))
      return without_last_slash(found);
    if (found.empty()) continue;
    throw Error(ErrorCode::InvalidArgument, "the endpoint for S3 is no URL",
                "start AWS_ENDPOINT_URL, or the profile's endpoint_url, with https://");
  }
  return {};
}

Credentials AwsSettings::credentials() const {
  Credentials found = of_aws_environment();
  const std::string token_file = variable({"AWS_WEB_IDENTITY_TOKEN_FILE"});
  if (found.secret.empty() && !token_file.empty() &&
      value("profile " + profile_, "role_arn").empty()) {
    found = of_role({{"RoleArn", variable({"AWS_ROLE_ARN"})},
                     {"RoleSessionName", variable({"AWS_ROLE_SESSION_NAME"})}},
                    token_file, {});
  }
  if (found.secret.empty()) found = of_profile(profile_, 0);
  if (found.secret.empty()) found = of_container();
  if (found.secret.empty()) found = of_instance();
  return found;
}

Credentials AwsSettings::of_profile(const std::string& name, int depth) const {
  constexpr int longest_chain = 8;
  const std::string section = "profile " + name;
  const auto setting = [&](const char* key) { return value(section, key); };
  Credentials keys{.key_id = setting("aws_access_key_id"),
                   .secret = setting("aws_secret_access_key"),
                   .session_token = setting("aws_session_token"),
                   .source = section};
  const std::string role = setting("role_arn");
  const std::string command = setting("credential_process");
  // As in botocore, a process ranks below the credentials file and above keys in the config file.
  const bool prefers_keys = command.empty() || with_keys_in_credentials_file_.contains(section);
  // A profile that another one takes its keys from gives its own, even if it has a role too.
  if (!keys.secret.empty() && prefers_keys && (role.empty() || depth > 0)) return keys;
  if (role.empty() && !command.empty())
    return aws_credentials_in(output_of(command, "credential_process"), section + "'s process");
  if (role.empty() && (setting("sso_session") + setting("sso_start_url")).empty()) return {};

  const std::string token_file = setting("web_identity_token_file");
  const std::string parent = setting("source_profile");
  const std::string origin = setting("credential_source");
  Credentials caller;
  if (!parent.empty() && depth < longest_chain) caller = of_profile(parent, depth + 1);
  if (origin == "Environment") caller = of_aws_environment();
  if (origin == "EcsContainer") caller = of_container();
  if (origin == "Ec2InstanceMetadata") caller = of_instance();
  if (!role.empty() && (!token_file.empty() || !caller.secret.empty()) &&
      setting("mfa_serial").empty()) {
    return of_role({{"RoleArn", role},
                    {"RoleSessionName", setting("role_session_name")},
                    {"ExternalId", setting("external_id")},
                    {"DurationSeconds", setting("duration_seconds")}},
                   token_file, caller);
  }
  throw no_aws_credentials(
      "only AWS's own command can sign in to " + section,
      fmt::format("use a profile with `credential_process = aws configure export-credentials "
                  "--profile {}`",
                  name));
}

Credentials AwsSettings::of_role(Query form, const std::string& token_file,
                                 const Credentials& caller) const {
  const std::string role = form["RoleArn"];
  if (role.empty()) throw no_aws_credentials("a web identity has no role", "set AWS_ROLE_ARN");
  std::erase_if(form, [](const auto& field) { return field.second.empty(); });
  form.insert({{"Action", token_file.empty() ? "AssumeRole" : "AssumeRoleWithWebIdentity"},
               {"RoleSessionName", "tfkeep"},
               {"Version", "2011-06-15"}});
  if (!token_file.empty()) form["WebIdentityToken"] = required_text_in(token_file);
  std::string server = endpoint("sts");
  if (server.empty()) server = "https://" + aws_host("sts", region());
  const Reply reply = send_form(server + '/', form, [&](Request& request) {
    request.ca_bundle = ca_bundle();
    if (token_file.empty()) sign_for_aws(request, caller, region(), "sts");
  });
  const auto text = [&](const char* name) { return xml_element(reply, name); };
  if (!reply.is_success() || text("SecretAccessKey").empty()) {
    throw http_error({}, reply, text("Code"), "the role " + role + " cannot be assumed",
                     "check its trust policy, and that the token or the keys are current");
  }
  return {text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken"),
          iso_time(text("Expiration")), "the role " + role};
}

}  // namespace tfkeep::storage
