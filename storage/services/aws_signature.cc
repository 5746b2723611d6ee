#include "storage/services/aws_signature.h"

#include <fmt/chrono.h>

#include "storage/services/encoding.h"

namespace tfkeep::storage {

void sign_for_aws(Request& request, const Credentials& credentials, const std::string& region,
                  const std::string& service, std::time_t now) {
  const std::string& url = request.url;
  const std::size_t host = url.find("://") + 3;
  const std::size_t path = url.find('/', host);
  const std::size_t query = std::min(url.find('?'), url.size());
  const std::string time = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(now));
  const std::string day = time.substr(0, time.find('T'));

  Headers& headers = request.headers;
  headers["host"] = url.substr(host, path - host);
  headers["x-amz-date"] = time;
  if (!credentials.session_token.empty())
    headers["x-amz-security-token"] = credentials.session_token;
  std::string& body_hash = headers["x-amz-content-sha256"];
  if (body_hash.empty()) {
    std::string body;
    for (const Bytes piece : request.body) body += text_of(piece);
    body_hash = hex_of(sha256_of(body));
  }

  std::string lines;
  std::string names;
  for (const auto& [name, value] : headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names += (names.empty() ? "" : ";") + name;
  }
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, url.substr(path, query - path),
                  url.substr(std::min(query + 1, url.size())), lines, names, body_hash);
  const std::string scope = fmt::format("{}/{}/{}/aws4_request", day, region, service);
  const std::string statement =
      fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, hex_of(sha256_of(canonical)));
  std::string signature = "AWS4" + credentials.secret;
  for (const std::string& step : {day, region, service, std::string("aws4_request"), statement})
    signature = hmac_sha256_of(signature, step);
  headers["authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                  credentials.key_id, scope, names, hex_of(signature));
}

}  // namespace tfkeep::storage
