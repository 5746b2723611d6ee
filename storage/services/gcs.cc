// Google Cloud Storage, through its JSON API. The parts of an upload are hidden objects, which are
// composed at the end: a resumable upload is only one stream, and an XML one takes no condition.

#include <fmt/core.h>

#include <algorithm>

#include "base/threads/per_process.h"
#include "storage/services/encoding.h"
#include "storage/services/google_credentials.h"
#include "storage/services/http.h"
#include "storage/services/services.h"
#include "storage/services/settings.h"

namespace tfkeep::storage {
namespace {

constexpr const char* write_id_field = "tfkeep-write";
constexpr const char* mark_field = "tfkeep-mark";
constexpr const char* plain_bytes = "application/octet-stream";

std::string object_route(const ObjectName& name) {
  return fmt::format("/b/{}/o/{}", url_encoded(name.bucket), url_encoded(name.key));
}

Query query_of(const Condition& condition) {
  if (!condition) return {};
  return {{"ifGenerationMatch", condition->empty() ? "0" : *condition}};
}

Json resource_of(const Labels& labels) {
  return {{"contentType", plain_bytes},
          {"metadata", {{write_id_field, labels.write_id}, {mark_field, labels.mark}}}};
}

ObjectInfo info_in(const Json& object, const ObjectName& name, const Reply& reply) {
  const std::optional<std::uint64_t> size = whole_number(member(object, "size"));
  if (!size || member(object, "generation").empty()) throw http_error(name.path(), reply);
  const Json labels = object.value("metadata", Json::object());
  return {*size,
          iso_time(member(object, "updated")),
          member(object, "generation"),
          {member(labels, write_id_field), member(labels, mark_field)}};
}

Written written_by(const Reply& reply, const ObjectName& name) {
  if (!reply.is_success()) return std::nullopt;
  return info_in(json_object(reply.body), name, reply).version;
}

[[noreturn]] void throw_gcs_failure(const ObjectName& name, const Reply& reply,
                                    const Credentials& credentials) {
  const Json body = json_object(reply.body);
  const Json::json_pointer first_fault("/error/errors/0");
  const std::string reason = body.contains(first_fault) ? member(body[first_fault], "reason") : "";
  const auto error = [&](std::string cause, std::string remedy) {
    return http_error(name.path(), reply, reason, std::move(cause), std::move(remedy));
  };
  constexpr const char* sign_in = "run `gcloud auth application-default login`";
  if (reply.status == 401 && !credentials.secret.empty())
    throw error(credentials.owner() + " have expired, or are not valid", sign_in);
  if (reply.status == 401 || reply.status == 403) {
    throw Denied(error("access is denied to " + credentials.owner(),
                       fmt::format("check the bucket's permissions, or {}", sign_in)));
  }
  if (reason != "notFound") throw error({}, {});
  if (member(body[first_fault], "message").find("bucket does not exist") != std::string::npos)
    throw as_not_found(error("there is no such bucket", "check its name"));
  throw as_not_found(error("an object that this is made from has gone", "write it again"));
}

class Gcs final : public Service {
 public:
  [[nodiscard]] std::chrono::duration<double> patience() const override { return longest_wait(); }

  Page list(const ObjectName& prefix, Depth depth, const std::string& token) override {
    Query query{{"prefix", prefix.key},
                {"fields", "kind,items(name,size,updated,generation),prefixes,nextPageToken"}};
    if (depth == Depth::OneLevel) query["delimiter"] = "/";
    if (!token.empty()) query["pageToken"] = token;
    const Reply reply =
        send(prefix, {.url = fmt::format("/storage/v1/b/{}/o", url_encoded(prefix.bucket))}, query);
    const Json result = json_object(reply.body);
    if (member(result, "kind") != "storage#objects") throw http_error(prefix.path(), reply);
    Page page{.folders = result.value("prefixes", std::vector<std::string>()),
              .next = member(result, "nextPageToken")};
    for (const Json& object : result.value("items", Json::array()))
      page.objects.emplace_back(member(object, "name"), info_in(object, prefix, reply));
    return page;
  }

  std::optional<ObjectInfo> head(const ObjectName& name) override {
    const Reply reply = send(name, {.url = "/storage/v1" + object_route(name)}, {}, {404});
    if (!reply.is_success()) return std::nullopt;
    return info_in(json_object(reply.body), name, reply);
  }

  bool get(const ObjectName& name, const std::string& version, std::uint64_t offset,
           MutableBytes target) override {
    // Or else an object that is stored as gzip is unpacked, and the range ignored.
    Request request{.url = "/download/storage/v1" + object_route(name),
                    .headers = {{"accept-encoding", "gzip"}}};
    ask_for_range(request, offset, target);
    Query query{{"alt", "media"}};
    if (!version.empty()) query["generation"] = version;
    const Reply reply = send(name, request, query, {404, 412, 416});
    return has_filled(reply, offset, target.size()) &&
           (version.empty() || reply.header("x-goog-generation") == version);
  }

  Written put(const ObjectName& name, Bytes content, const Labels& labels,
              const Condition& condition) override {
    Json resource = resource_of(labels);
    resource["crc32c"] = checksum_of(content);
    // The id is random, so the content does not hold the boundary.
    const std::string boundary = "part-" + labels.write_id;
    const std::string head = fmt::format(
        "--{0}\r\ncontent-type: application/json\r\n\r\n{1}\r\n--{0}\r\ncontent-type: {2}\r\n\r\n",
        boundary, resource.dump(), plain_bytes);
    const std::string tail = fmt::format("\r\n--{}--", boundary);
    Query query = query_of(condition);
    query.insert({{"uploadType", "multipart"}, {"name", name.key}});
    const Request request{"POST",
                          fmt::format("/upload/storage/v1/b/{}/o", url_encoded(name.bucket)),
                          {{"content-type", "multipart/related; boundary=" + boundary}},
                          {bytes_of(head), content, bytes_of(tail)}};
    return written_by(send(name, request, query, {412}), name);
  }

  Written copy(const ObjectName& from, const ObjectInfo& info, const ObjectName& name,
               const Labels& labels, const Condition& condition) override {
    Query query = query_of(condition);
    query["sourceGeneration"] = info.version;
    for (;;) {
      const Reply reply = post(name, object_route(from) + "/rewriteTo" + object_route(name),
                               resource_of(labels), query);
      if (!reply.is_success()) return std::nullopt;
      const Json result = json_object(reply.body);
      query["rewriteToken"] = member(result, "rewriteToken");
      if (query["rewriteToken"].empty())
        return info_in(result.value("resource", Json::object()), name, reply).version;
    }
  }

  void remove(const ObjectName& name, const std::string& version) override {
    send(name, {"DELETE", "/storage/v1" + object_route(name)},
         query_of(version.empty() ? Condition() : version), {404, 412});
  }

  std::string begin_upload(const ObjectName& /*name*/, const Labels& labels) override {
    return labels.write_id;
  }

  std::string put_part(const ObjectName& name, const std::string& upload, std::size_t number,
                       Bytes content) override {
    const ObjectName part = part_of(name, upload, std::to_string(number));
    try {
      put(part, content, {upload}, std::nullopt);
    } catch (const Error& error) {
      throw error.at({name.path()});
    }
    return part.key;
  }

  Written complete_upload(const ObjectName& name, const std::string& upload,
                          const std::vector<std::string>& receipts, const Labels& labels,
                          const Condition& condition) override {
    constexpr std::size_t most_sources = 32;
    std::vector<std::string> parts = receipts;
    for (int level = 1; parts.size() > most_sources; ++level) {
      std::vector<std::string> joined((parts.size() + most_sources - 1) / most_sources);
      service_host().side_by_side(joined.size(), [&](std::size_t group) {
        const ObjectName target = part_of(name, upload, fmt::format("{}.{}", level, group));
        const auto rest = std::span(parts).subspan(group * most_sources);
        compose(target, rest.first(std::min(rest.size(), most_sources)), {upload}, std::nullopt);
        joined[group] = target.key;
      });
      parts = std::move(joined);
    }
    return compose(name, parts, labels, condition);
  }

  [[nodiscard]] bool keeps_parts() const override { return true; }

  void end_upload(const ObjectName& name, const std::string& upload) override {
    Page page;
    do {
      page = list(part_of(name, upload, ""), Depth::All, page.next);
      service_host().side_by_side(page.objects.size(), [&](std::size_t index) {
        remove(name.with_key(page.objects[index].first), {});
      });
    } while (!page.next.empty());
  }

 private:
  static ObjectName part_of(const ObjectName& name, const std::string& upload,
                            const std::string& part) {
    return name.with_key(
        fmt::format("{}{}{}/{}", name.folder_prefix(), partial_object_prefix, upload, part));
  }

  Written compose(const ObjectName& name, std::span<const std::string> parts, const Labels& labels,
                  const Condition& condition) {
    Json body{{"destination", resource_of(labels)}};
    for (const std::string& part : parts) body["sourceObjects"].push_back({{"name", part}});
    return written_by(post(name, object_route(name) + "/compose", body, query_of(condition)), name);
  }

  Reply post(const ObjectName& name, const std::string& route, const Json& body,
             const Query& query) {
    const std::string text = body.dump();
    return send(
        name,
        {"POST", "/storage/v1" + route, {{"content-type", "application/json"}}, {bytes_of(text)}},
        query, {412});
  }

  /// `call` has only the path of its URL. Returns a success or an `expected` status, or throws.
  Reply send(const ObjectName& name, const Request& call, const Query& query,
             std::initializer_list<long> expected = {}) {
    // As with Google's own libraries, an emulator gets no credentials.
    const std::string emulator = variable({"STORAGE_EMULATOR_HOST"});
    std::string server =
        variable({"STORAGE_EMULATOR_HOST", "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE"});
    server = without_last_slash(server.substr(0, server.find("/storage/v1")));
    if (server.empty()) server = "https://storage.googleapis.com";
    Credentials credentials;
    const auto make = [&] {
      if (emulator.empty())
        credentials = credentials_.get(name.path(), google_fingerprint(), find_google_credentials);
      Request request = call;
      request.url = server + call.url + (query.empty() ? "" : '?' + query_text(query));
      if (!credentials.secret.empty())
        request.headers["authorization"] = "Bearer " + credentials.secret;
      return request;
    };
    bool has_renewed = false;
    Reply reply = send_patiently(make, [&](const Reply& last) {
      if (last.status == 401)
        return emulator.empty() && !std::exchange(has_renewed, true) &&
               credentials_.forget(credentials);
      return is_passing_fault(last) ||
             (last.status == 400 && last.body.find("CRC32C") != std::string::npos);
    });
    if (reply.is_success() || std::ranges::find(expected, reply.status) != expected.end())
      return reply;
    throw_gcs_failure(name, reply, credentials);
  }

  CredentialCache credentials_;
};

}  // namespace

Service& gcs_service() { return per_process<Gcs>(); }

}  // namespace tfkeep::storage
