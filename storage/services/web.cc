// A web server, as a bucket that can be neither listed nor changed.

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "base/text.h"
#include "base/threads/per_process.h"
#include "storage/services/encoding.h"
#include "storage/services/http.h"
#include "storage/services/services.h"
#include "storage/services/settings.h"

namespace tfkeep::storage {
namespace {

/// "https://host:port", without any login.
std::string origin_of(const std::string& url) {
  const std::size_t host = url.find("://") + 3;
  const std::string authority = url.substr(host, url.find_first_of("/?#", host) - host);
  return url.substr(0, host) + authority.substr(authority.rfind('@') + 1);
}

/// Follows redirects. Only the first server gets the login, and none gets another's query.
Reply fetch_from_web(const ObjectName& name, Request request) {
  constexpr int most_redirects = 10;
  constexpr std::string_view as_typed = "/%:@!$&'()*+,;=?[]{}|^";
  request.url = fmt::format("{}://{}/{}", name.scheme, name.bucket.substr(0, name.bucket.find('#')),
                            url_encoded(name.key, as_typed));
  if (!name.query.empty()) request.url += '?' + url_encoded(name.query, as_typed);
  const std::string origin = origin_of(request.url);
  if (!name.login.empty())
    request.headers["authorization"] = "Basic " + base64_of(url_decoded(name.login));
  for (int redirects = 0;; ++redirects) {
    Reply reply = send_patiently([&] { return request; });
    if (reply.is_success() || reply.status == 404 || reply.status == 410 || reply.status == 416)
      return reply;
    if (reply.status == 401 || reply.status == 403) {
      throw Denied(http_error(name.path(), reply, {}, "access is denied",
                              "check the address; if it is signed, it may have expired"));
    }
    // Other names beside a signed one are asked for too, and may get any refusal.
    if (reply.status / 100 == 4 && !is_passing_fault(reply))
      throw Denied(http_error(name.path(), reply));
    if (reply.redirect.empty()) throw http_error(name.path(), reply);
    if (redirects == most_redirects)
      throw http_error(name.path(), reply, {}, "the redirects do not end", "check the address");
    if (request.url.starts_with("https:") && !reply.redirect.starts_with("https:")) {
      throw http_error(name.path(), reply, {}, "this redirects to an address without TLS",
                       "download the file, if you trust the network");
    }
    if (origin_of(reply.redirect) != origin) request.headers.erase("authorization");
    request.url = reply.redirect;
  }
}

/// The size of the whole file, if the reply says.
std::optional<std::uint64_t> size_in(const Reply& reply) {
  if (reply.status == 200) return whole_number(reply.header("content-length"));
  const std::string range = reply.header("content-range");
  return whole_number(std::string_view(range).substr(range.rfind('/') + 1));
}

/// Each reply is compared with the first, since If-Match fails for the weak tags of many servers.
std::string version_in(const Reply& reply, std::uint64_t size) {
  return fmt::format("{} {} {}", size, reply.header("etag"), reply.header("last-modified"));
}

/// Unlike tmpfile()'s, it lies in TMPDIR, and other programs do not inherit it. Null on failure.
std::FILE* unnamed_file() {
  const std::string folder = variable({"TMPDIR"});
  std::string name = (folder.empty() ? "/tmp" : folder) + "/tfkeep-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  unlink(name.c_str());
  return fdopen(descriptor, "w+");
}

/// A file from a server that ignores ranges, which can only be had whole.
struct Download {
  std::string address;
  ObjectInfo info;
  std::string newest_version;  ///< On the server.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{unnamed_file(), std::fclose};
};

class Web final : public Service {
 public:
  [[nodiscard]] std::chrono::duration<double> patience() const override { return longest_wait(); }

  Page list(const ObjectName& prefix, Depth /*depth*/, const std::string& /*token*/) override {
    throw Denied(Error(ErrorCode::Unsupported, Location{prefix.path()},
                       "a web server's folders cannot be listed", "name the files"));
  }

  /// With GET, since a signed address allows only that.
  std::optional<ObjectInfo> head(const ObjectName& name) override {
    const Reply reply = fetch_from_web(
        name, {.headers = {{"range", "bytes=0-0"}},
               .take_body = [](const Reply& so_far, Bytes) { return so_far.status == 206; }});
    // A denial counts as no file, and explains that if the name turns out to be the wanted one.
    if (reply.status == 404 || reply.status == 410) {
      throw Denied(as_not_found(
          http_error(name.path(), reply, {}, "the server has no such file",
                     "check the address; a web folder cannot be listed, so name its files")));
    }
    // A folder's page, or a sign-in form, would pass for whatever file was asked for.
    if (reply.is_success() &&
        in_lower_case(reply.header("content-type")).starts_with("text/html")) {
      throw Denied(http_error(name.path(), reply, {},
                              "this is a web page, such as a folder's or a sign-in form",
                              "give the address that downloads the file itself"));
    }
    const std::optional<std::uint64_t> size = reply.status == 416 ? 0 : size_in(reply);
    const std::lock_guard lock(one_download_);
    if (size) {
      ObjectInfo info{*size, last_modified(reply), version_in(reply, *size)};
      // Nothing else shows for sure that a file is still the same.
      const bool has_tag = !reply.header("etag").empty();
      std::erase_if(downloads_,
                    [&](const Download& old) { return old.address == name.path() && !has_tag; });
      for (Download& each : downloads_) {
        if (each.address == name.path()) each.newest_version = info.version;
      }
      return info;
    }
    const Download* const whole = download(name);
    return whole != nullptr ? std::optional(whole->info) : std::nullopt;
  }

  bool get(const ObjectName& name, const std::string& version, std::uint64_t offset,
           MutableBytes target) override {
    const auto is_wanted = [&](const std::string& found) {
      return version.empty() || found == version;
    };
    std::unique_lock lock(one_download_);
    const auto kept = [&]() -> const Download* {
      for (const Download& each : downloads_) {
        if (each.address != name.path()) continue;
        // A log is read with no version, in the one that head() saw last.
        if (each.info.version == (version.empty() ? each.newest_version : version)) return &each;
      }
      return nullptr;
    };
    if (kept() == nullptr) {
      lock.unlock();
      Request request;
      ask_for_range(request, offset, target);
      const Reply reply = fetch_from_web(name, request);
      if (has_filled(reply, offset, target.size()) && size_in(reply))
        return is_wanted(version_in(reply, *size_in(reply)));
      if (reply.status == 206 && size_in(reply) >= offset + target.size()) {
        throw http_error(name.path(), reply, {}, "the server has sent only a part of the range",
                         "download the file first");
      }
      if (reply.status != 200) return false;
      lock.lock();
    }
    const Download* const whole = kept() != nullptr ? kept() : download(name);
    return whole != nullptr && is_wanted(whole->info.version) &&
           pread(fileno(whole->file.get()), target.data(), target.size(),
                 static_cast<off_t>(offset)) == std::ssize(target);
  }

  Written put(const ObjectName& name, Bytes, const Labels&, const Condition&) override {
    throw read_only(name.path());
  }
  Written copy(const ObjectName&, const ObjectInfo&, const ObjectName& name, const Labels&,
               const Condition&) override {
    throw read_only(name.path());
  }
  void remove(const ObjectName& name, const std::string&) override { throw read_only(name.path()); }
  std::string begin_upload(const ObjectName& name, const Labels&) override {
    throw read_only(name.path());
  }
  std::string put_part(const ObjectName& name, const std::string&, std::size_t, Bytes) override {
    throw read_only(name.path());
  }
  Written complete_upload(const ObjectName& name, const std::string&,
                          const std::vector<std::string>&, const Labels&,
                          const Condition&) override {
    throw read_only(name.path());
  }
  void end_upload(const ObjectName& name, const std::string&) override {
    throw read_only(name.path());
  }

 private:
  /// Null if the file is gone.
  const Download* download(const ObjectName& name) {
    constexpr std::size_t most_kept = 16;
    Download whole{name.path()};
    const auto keep = [&](const Reply& so_far, Bytes piece) {
      if (whole.file && pwrite(fileno(whole.file.get()), piece.data(), piece.size(),
                               static_cast<off_t>(so_far.body_size)) == std::ssize(piece))
        return true;
      throw Error(
          ErrorCode::Io, Location{name.path()},
          "the server ignores ranges, and the temporary folder has no room for the whole file",
          "set TMPDIR to a larger one, or download the file first");
    };
    const Reply reply = fetch_from_web(name, {.take_body = keep});
    if (reply.status != 200) return nullptr;
    whole.info = {reply.body_size, last_modified(reply), version_in(reply, reply.body_size)};
    whole.newest_version = whole.info.version;
    std::erase_if(downloads_, [&](const Download& old) { return old.address == whole.address; });
    if (downloads_.size() == most_kept) downloads_.pop_front();
    return &downloads_.emplace_back(std::move(whole));
  }

  std::mutex one_download_;
  std::deque<Download> downloads_;
};

}  // namespace

Service& web_service() { return per_process<Web>(); }

}  // namespace tfkeep::storage
