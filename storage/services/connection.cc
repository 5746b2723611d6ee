// One request on one connection.

#include <curl/curl.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>

#include "base/text.h"
#include "base/threads/per_process.h"
#include "storage/services/http.h"
#include "storage/services/settings.h"

namespace tfkeep::storage {
namespace {

constexpr std::size_t largest_document = std::size_t{64} << 20;

/// A multi handle keeps the socket open, and lets a wait end early.
class Connection {
 public:
  Connection() {
    if (easy == nullptr || multi == nullptr) throw std::bad_alloc();
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    curl_multi_remove_handle(multi, easy);
    curl_easy_cleanup(easy);
    curl_multi_cleanup(multi);
  }

  CURL* easy = curl_easy_init();
  CURLM* multi = curl_multi_init();
};

class IdleConnections {
 public:
  IdleConnections() { curl_global_init(CURL_GLOBAL_DEFAULT); }

  std::unique_ptr<Connection> take() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Connection>();
    std::unique_ptr<Connection> newest = std::move(idle_.back());
    idle_.pop_back();
    return newest;
  }

  void give_back(std::unique_ptr<Connection> connection) {
    constexpr std::size_t most_kept = 64;
    const std::lock_guard lock(mutex_);
    if (idle_.size() < most_kept) idle_.push_back(std::move(connection));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

bool is_lasting(CURLcode code) {
  constexpr CURLcode lasting[] = {CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE,
                                  CURLE_URL_MALFORMAT, CURLE_UNSUPPORTED_PROTOCOL,
                                  CURLE_WRITE_ERROR};
  return std::ranges::find(lasting, code) != std::end(lasting);
}

class Exchange {
 public:
  Exchange(const Request& request, Connection& connection)
      : request_(request), easy_(connection.easy), multi_(connection.multi) {
    curl_easy_reset(easy_);
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_USERAGENT, "tfkeep/" TFKEEP_VERSION);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_BUFFERSIZE, 256L << 10);
    set(CURLOPT_UPLOAD_BUFFERSIZE, 256L << 10);
    if (request.is_to_neighbour) {
      set(CURLOPT_PROXY, "");
      set(CURLOPT_CONNECTTIMEOUT, 1L);
      set(CURLOPT_TIMEOUT, 5L);
    }
    // A program that is started later must not inherit a connection, and hold it open.
    set(
        CURLOPT_OPENSOCKETFUNCTION, +[](void*, curlsocktype, curl_sockaddr* address) {
          return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
        });
    choose_certificates();
    set_headers();
    set_body();
    set(CURLOPT_WRITEDATA, this);
    set(
        CURLOPT_WRITEFUNCTION, +[](char* data, std::size_t, std::size_t size, void* self) {
          return static_cast<Exchange*>(self)->receive(bytes_of({data, size})) ? size : 0;
        });
  }

  Reply run() {
    using Clock = std::chrono::steady_clock;
    curl_multi_add_handle(multi_, easy_);
    const auto patience = longest_wait();
    Clock::time_point last_news = Clock::now();
    curl_off_t moved = 0;
    for (int running = 1;;) {
      service_host().throw_if_stopped();
      if (curl_multi_perform(multi_, &running) != CURLM_OK || running == 0) break;
      const curl_off_t now =
          ask<curl_off_t>(CURLINFO_SIZE_UPLOAD_T) + ask<curl_off_t>(CURLINFO_SIZE_DOWNLOAD_T);
      if (std::exchange(moved, now) != now) last_news = Clock::now();
      if (Clock::now() - last_news > patience) break;
      curl_multi_poll(multi_, nullptr, 0, 20, nullptr);
    }
    int left = 0;
    const CURLMsg* const end = curl_multi_info_read(multi_, &left);
    const CURLcode code = end != nullptr ? end->data.result : CURLE_OPERATION_TIMEDOUT;
    if (thrown_) std::rethrow_exception(thrown_);
    note_head();
    curl_multi_remove_handle(multi_, easy_);
    count_as_sent(reply_.is_success() ? given_ : 0);
    if (code == CURLE_OK || has_heard_enough_) return std::move(reply_);
    // Only the fixed text, since libcurl's full one may quote the URL.
    return {.failure = curl_easy_strerror(code), .is_lasting = is_lasting(code)};
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_, option, value);
  }
  template <class Value>
  Value ask(CURLINFO what) {
    Value value{};
    curl_easy_getinfo(easy_, what, &value);
    return value;
  }

  /// Given both a bundle and a folder, libcurl would parse the whole bundle for each connection.
  void choose_certificates() {
    const std::string bundle = request_.ca_bundle.empty()
                                   ? variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"})
                                   : request_.ca_bundle;
    if (!bundle.empty()) {
      set(CURLOPT_CAINFO, bundle.c_str());
      set(CURLOPT_CAPATH, nullptr);
    } else if (ask<const char*>(CURLINFO_CAPATH) != nullptr) {
      set(CURLOPT_CAINFO, nullptr);
    }
  }

  void set_headers() {
    const auto add = [&](const std::string& line) {
      if (line.find_first_of("\r\n") != std::string::npos)
        throw Error(ErrorCode::Io, "a token or a key has a line break in it", "set it again");
      lines_.reset(curl_slist_append(lines_.release(), line.c_str()));
    };
    add("Expect:");  // Which would cost each upload a round trip.
    for (const auto& [name, value] : request_.headers) add(fmt::format("{}: {}", name, value));
    set(CURLOPT_HTTPHEADER, lines_.get());
    set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    if (request_.method == "HEAD") set(CURLOPT_NOBODY, 1L);
  }

  void set_body() {
    if (request_.method != "PUT" && request_.method != "POST") return;
    curl_off_t size = 0;
    for (const Bytes piece : request_.body) size += static_cast<curl_off_t>(piece.size());
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, size);
    set(CURLOPT_READDATA, this);
    set(
        CURLOPT_READFUNCTION, +[](char* room, std::size_t, std::size_t most, void* self) {
          return static_cast<Exchange*>(self)->give(room, most);
        });
    // libcurl starts again by itself when the server has closed a connection that was kept.
    set(CURLOPT_SEEKDATA, this);
    set(
        CURLOPT_SEEKFUNCTION, +[](void* self, curl_off_t offset, int) {
          static_cast<Exchange*>(self)->given_ = static_cast<std::size_t>(offset);
          return CURL_SEEKFUNC_OK;
        });
  }

  std::size_t give(char* room, std::size_t most) {
    std::size_t skipped = given_;
    for (const Bytes piece : request_.body) {
      if (skipped < piece.size()) {
        const std::size_t count = text_of(piece).copy(room, most, skipped);
        given_ += count;
        // The other half counts with the reply, since buffers on the way take megabytes at once.
        count_as_sent(given_ / 2);
        return count;
      }
      skipped -= piece.size();
    }
    return 0;
  }

  void count_as_sent(std::size_t bytes) {
    const auto now = static_cast<std::int64_t>(bytes);
    if (now != counted_) service_host().count_sent(now - std::exchange(counted_, now));
  }

  void note_head() {
    reply_.status = ask<long>(CURLINFO_RESPONSE_CODE);
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(easy_, CURLH_HEADER, -1, header)) != nullptr;) {
      reply_.headers[in_lower_case(header->name)] = header->value;
    }
    if (const char* const url = ask<const char*>(CURLINFO_REDIRECT_URL)) reply_.redirect = url;
  }

  bool receive(Bytes piece) noexcept {
    try {
      if (reply_.status == 0) note_head();
      if (request_.take_body && reply_.is_success()) {
        has_heard_enough_ = !request_.take_body(reply_, piece);
      } else {
        reply_.body += text_of(piece);
      }
      reply_.body_size += piece.size();
      return !has_heard_enough_ && reply_.body.size() <= largest_document;
    } catch (...) {
      thrown_ = std::current_exception();
      return false;
    }
  }

  const Request& request_;
  CURL* easy_;
  CURLM* multi_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> lines_{nullptr, curl_slist_free_all};
  std::size_t given_ = 0;
  std::int64_t counted_ = 0;
  Reply reply_;
  bool has_heard_enough_ = false;
  std::exception_ptr thrown_;
};

}  // namespace

Reply send_once(const Request& request) {
  service_host().throw_if_stopped();
  auto& idle = per_process<IdleConnections>();
  std::unique_ptr<Connection> connection = idle.take();
  Reply reply = Exchange(request, *connection).run();
  idle.give_back(std::move(connection));
  return reply;
}

}  // namespace tfkeep::storage
