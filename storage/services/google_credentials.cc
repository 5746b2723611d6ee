#include "storage/services/google_credentials.h"

#include <fmt/core.h>

#include "storage/services/encoding.h"
#include "storage/services/http.h"
#include "storage/services/settings.h"

namespace tfkeep::storage {
namespace {

constexpr const char* token_command = "TFKEEP_GOOGLE_TOKEN_COMMAND";
/// Also the audience of an assertion that is sent to another address, such as a private one.
constexpr const char* google_token_server = "https://oauth2.googleapis.com/token";

Credentials token_in(const Reply& reply, const std::string& source) {
  const Json json = json_object(reply.body);
  const std::string token = member(json, "access_token");
  if (reply.is_success() && !token.empty()) {
    const auto seconds =
        static_cast<double>(whole_number(member(json, "expires_in")).value_or(3600));
    return {.secret = token, .expiry = unix_seconds_now() + seconds, .source = source};
  }
  const std::string code = member(json, "error");
  if (code == "invalid_grant") {
    throw http_error({}, reply, code,
                     "the credentials from " + source + " have expired or were revoked",
                     "run `gcloud auth application-default login`, or make a new key");
  }
  throw http_error({}, reply, code, "Google gave no token for the credentials from " + source,
                   "check them, and the network");
}

/// The JSON Web Token in which a service account asks for an access token.
std::string assertion_of(const Json& key, const Path& file) {
  const auto now = static_cast<std::int64_t>(unix_seconds_now());
  const Json header{{"alg", "RS256"}, {"typ", "JWT"}, {"kid", member(key, "private_key_id")}};
  const Json claims{{"iss", member(key, "client_email")},
                    {"scope", "https://www.googleapis.com/auth/devstorage.read_write"},
                    {"aud", google_token_server},
                    {"iat", now},
                    {"exp", now + 3600}};
  const std::string text = base64url_of(header.dump()) + '.' + base64url_of(claims.dump());
  const std::string signature = rsa_sha256_signature(member(key, "private_key"), text);
  if (!signature.empty()) return text + '.' + base64url_of(signature);
  throw Error(ErrorCode::Io, Location{file}, "its private_key cannot be used", "make a new key");
}

Credentials of_google_file(const std::string& text, const Path& file) {
  const Json json = json_object(text);
  const std::string kind = member(json, "type");
  std::string server = member(json, "token_uri");
  if (server.empty()) server = google_token_server;
  Query form;
  if (kind == "authorized_user") {
    form["grant_type"] = "refresh_token";
    for (const char* name : {"client_id", "client_secret", "refresh_token"})
      form[name] = member(json, name);
  } else if (kind == "service_account") {
    form = {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
            {"assertion", assertion_of(json, file)}};
  } else {
    throw Error(ErrorCode::Io, Location{file},
                "these credentials are neither a user's nor a service account's key",
                fmt::format("set {} to `gcloud auth application-default print-access-token`",
                            token_command));
  }
  return token_in(send_form(server, form), file.native());
}

Credentials of_metadata_server() {
  if (is_switched_on("NO_GCE_CHECK")) return {};
  const std::string host = variable({"GCE_METADATA_HOST"});
  const Reply reply = ask_neighbour(
      {.url = fmt::format("http://{}/computeMetadata/v1/instance/service-accounts/default/token",
                          host.empty() ? "169.254.169.254" : host),
       .headers = {{"metadata-flavor", "Google"}}});
  // Another cloud has a server at that address too.
  if (reply.header("metadata-flavor") != "Google" || reply.status == 404) return {};
  return token_in(reply, "the machine's service account");
}

}  // namespace

Credentials find_google_credentials() {
  if (const std::string command = variable({token_command}); !command.empty())
    return {.secret = output_of(command, token_command), .source = token_command};
  if (const Path named = variable({"GOOGLE_APPLICATION_CREDENTIALS"}); !named.empty())
    return of_google_file(required_text_in(named), named);
  const Path usual =
      settings_file("CLOUDSDK_CONFIG", ".config/gcloud") / "application_default_credentials.json";
  if (const std::optional<std::string> text = text_in(usual)) return of_google_file(*text, usual);
  return of_metadata_server();
}

std::string google_fingerprint() {
  std::string all;
  for (const char* start : {token_command, "GOOGLE_", "CLOUDSDK_", "GCE_", "NO_GCE_", "HOME="})
    all += variables_starting(start);
  return all;
}

}  // namespace tfkeep::storage
