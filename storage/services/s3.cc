// Amazon S3, and the servers that speak its protocol.

#include <fmt/core.h>

#include <algorithm>
#include <pugixml.hpp>

#include "base/threads/per_process.h"
#include "storage/services/encoding.h"
#include "storage/services/s3_client.h"
#include "storage/services/services.h"

namespace tfkeep::storage {
namespace {

constexpr const char* write_id_header = "x-amz-meta-tfkeep-write";
constexpr const char* mark_header = "x-amz-meta-tfkeep-mark";

Headers headers_of(const Labels& labels) {
  Headers headers{{write_id_header, labels.write_id}};
  if (!labels.mark.empty()) headers[mark_header] = labels.mark;
  return headers;
}

void add_condition(Request& request, const Condition& condition) {
  if (!condition) return;
  request.headers[condition->empty() ? "if-none-match" : "if-match"] =
      condition->empty() ? "*" : *condition;
}

/// The signature covers the checksum, which spares a slow hash of the bytes.
Request checked_put(Bytes content, Headers headers = {}) {
  headers["x-amz-checksum-crc32c"] = checksum_of(content);
  headers["x-amz-content-sha256"] = "UNSIGNED-PAYLOAD";
  return {.method = "PUT", .headers = std::move(headers), .body = {content}};
}

std::string required(std::string value, const ObjectName& name, const Reply& reply) {
  if (value.empty()) throw http_error(name.path(), reply);
  return value;
}

class S3 final : public Service {
 public:
  [[nodiscard]] std::chrono::duration<double> patience() const override { return longest_wait(); }

  Page list(const ObjectName& prefix, Depth depth, const std::string& token) override {
    S3Call call{.query = {{"list-type", "2"}, {"encoding-type", "url"}, {"prefix", prefix.key}},
                .is_on_bucket = true};
    if (depth == Depth::OneLevel) call.query["delimiter"] = "/";
    if (!token.empty()) call.query["continuation-token"] = token;
    const Reply reply = client_.send(prefix, call);
    pugi::xml_document document;
    const bool is_whole = document.load_buffer(reply.body.data(), reply.body.size());
    const pugi::xml_node result = document.child("ListBucketResult");
    if (!is_whole || !result) throw http_error(prefix.path(), reply);
    const auto key_in = [&](const pugi::xml_node& node, const char* name) {
      const std::string key = node.child_value(name);
      return std::string_view(result.child_value("EncodingType")) == "url" ? form_decoded(key)
                                                                           : key;
    };
    Page page;
    for (const pugi::xml_node& object : result.children("Contents")) {
      page.objects.emplace_back(
          key_in(object, "Key"),
          ObjectInfo{object.child("Size").text().as_ullong(),
                     iso_time(object.child_value("LastModified")), object.child_value("ETag")});
    }
    for (const pugi::xml_node& folder : result.children("CommonPrefixes"))
      page.folders.push_back(key_in(folder, "Prefix"));
    if (result.child("IsTruncated").text().as_bool())
      page.next = required(result.child_value("NextContinuationToken"), prefix, reply);
    return page;
  }

  std::optional<ObjectInfo> head(const ObjectName& name) override {
    const Reply reply = client_.send(name, {{.method = "HEAD"}}, {404});
    if (!reply.is_success()) return std::nullopt;
    const std::optional<std::uint64_t> size = whole_number(reply.header("content-length"));
    if (!size) throw http_error(name.path(), reply);
    return ObjectInfo{*size,
                      last_modified(reply),
                      required(reply.header("etag"), name, reply),
                      {reply.header(write_id_header), reply.header(mark_header)}};
  }

  bool get(const ObjectName& name, const std::string& version, std::uint64_t offset,
           MutableBytes target) override {
    S3Call call;
    ask_for_range(call.request, offset, target);
    if (!version.empty()) add_condition(call.request, version);
    const Reply reply = client_.send(name, call, {404, 412, 416});
    // Some servers ignore conditions.
    return has_filled(reply, offset, target.size()) &&
           (version.empty() || reply.header("etag") == version);
  }

  Written put(const ObjectName& name, Bytes content, const Labels& labels,
              const Condition& condition) override {
    S3Call call{checked_put(content, headers_of(labels))};
    add_condition(call.request, condition);
    const Reply reply = client_.send(name, call, {404, 412});
    return reply.is_success() ? Written(required(reply.header("etag"), name, reply)) : std::nullopt;
  }

  /// In parts, since a plain copy is limited in size and many servers ignore its conditions.
  Written copy(const ObjectName& from, const ObjectInfo& info, const ObjectName& name,
               const Labels& labels, const Condition& condition) override {
    const std::uint64_t part_size = std::max<std::uint64_t>(64 << 20, info.size / 10'000 + 1);
    const std::string upload = begin(name, headers_of(labels));
    std::vector<std::string> receipts((info.size + part_size - 1) / part_size);
    const auto copy_part = [&](std::size_t part) {
      Headers headers{{"x-amz-copy-source", url_encoded('/' + from.bucket + '/' + from.key, "/")},
                      {"x-amz-copy-source-if-match", info.version}};
      // S3 copies a range only from an object of more than 5 MB.
      if (receipts.size() > 1) {
        headers["x-amz-copy-source-range"] = fmt::format(
            "bytes={}-{}", part * part_size, std::min(info.size, (part + 1) * part_size) - 1);
      }
      const Reply reply = client_.send(name, {.request = {.method = "PUT", .headers = headers},
                                              .query = part_query(upload, part + 1),
                                              .may_fail_late = true});
      receipts[part] = fmt::format("<ETag>{}</ETag>", xml_element(reply, "ETag"));
    };
    const auto end_quietly = [&] { service_host().tidy([&] { end_upload(name, upload); }); };
    try {
      service_host().side_by_side(receipts.size(), copy_part);
      Written written = complete_upload(name, upload, receipts, labels, condition);
      if (!written) end_quietly();
      return written;
    } catch (...) {
      end_quietly();
      throw;
    }
  }

  void remove(const ObjectName& name, const std::string& version) override {
    S3Call call{{.method = "DELETE"}};
    if (!version.empty()) add_condition(call.request, version);
    // Not every server has conditions on DELETE.
    if (client_.send(name, call, {404, 412, 501}).status == 501)
      client_.send(name, {{.method = "DELETE"}}, {404});
  }

  std::string begin_upload(const ObjectName& name, const Labels& labels) override {
    Headers headers = headers_of(labels);
    headers["x-amz-checksum-algorithm"] = "CRC32C";
    return begin(name, std::move(headers));
  }

  std::string put_part(const ObjectName& name, const std::string& upload, std::size_t number,
                       Bytes content) override {
    const S3Call call{checked_put(content), part_query(upload, number)};
    const Reply reply = client_.send(name, call);
    return fmt::format("<ETag>{}</ETag><ChecksumCRC32C>{}</ChecksumCRC32C>",
                       required(reply.header("etag"), name, reply),
                       call.request.headers.at("x-amz-checksum-crc32c"));
  }

  Written complete_upload(const ObjectName& name, const std::string& upload,
                          const std::vector<std::string>& receipts, const Labels& /*labels*/,
                          const Condition& condition) override {
    std::string body = "<CompleteMultipartUpload>";
    for (std::size_t number = 0; const std::string& receipt : receipts)
      body += fmt::format("<Part><PartNumber>{}</PartNumber>{}</Part>", ++number, receipt);
    body += "</CompleteMultipartUpload>";
    S3Call call{.request = {.method = "POST",
                            .headers = {{"content-type", "application/xml"}},
                            .body = {bytes_of(body)}},
                .query = {{"uploadId", upload}},
                .may_fail_late = true};
    add_condition(call.request, condition);
    const Reply reply = client_.send(name, call, {404, 412});
    return reply.is_success() ? Written(xml_element(reply, "ETag")) : std::nullopt;
  }

  void end_upload(const ObjectName& name, const std::string& upload) override {
    client_.send(name, {{.method = "DELETE"}, {{"uploadId", upload}}}, {404});
  }

 private:
  static Query part_query(const std::string& upload, std::size_t number) {
    return {{"partNumber", std::to_string(number)}, {"uploadId", upload}};
  }

  std::string begin(const ObjectName& name, Headers headers) {
    const Reply reply =
        client_.send(name, {{.method = "POST", .headers = std::move(headers)}, {{"uploads", ""}}});
    return required(xml_element(reply, "UploadId"), name, reply);
  }

  S3Client client_;
};

}  // namespace

Service& s3_service() { return per_process<S3>(); }

}  // namespace tfkeep::storage
