#pragma once

// Requests over libcurl, on connections that are kept for the next one.

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "storage/bucket/service.h"

namespace tfkeep::storage {

/// Set before the first request.
const ServiceHost& service_host();

/// By name in lower case.
using Headers = std::map<std::string, std::string>;

struct Reply {
  long status = 0;  ///< 0 if no whole reply came.
  Headers headers;
  std::string body;
  std::string failure;          ///< Why none came.
  bool is_lasting = false;      ///< No repetition will mend that, as with a bad certificate.
  std::string redirect;         ///< A whole URL, which may hold secrets.
  std::uint64_t body_size = 0;  ///< So far, also of what Request::take_body has taken.
  int attempts = 1;

  [[nodiscard]] bool is_success() const { return status >= 200 && status < 300; }
  [[nodiscard]] std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

struct Request {
  std::string method = "GET";
  std::string url;
  Headers headers;
  std::vector<Bytes> body;
  /// Gets a successful reply's body in place of Reply::body, and returns false to hear no more.
  std::function<bool(const Reply& so_far, Bytes piece)> take_body;
  /// For a metadata server: no proxy, and little patience.
  bool is_to_neighbour = false;
  /// A file of the authorities to trust, in place of those for any server.
  std::string ca_bundle;
};

/// How long a silent server is waited for, and a failing request repeated: TFKEEP_TIMEOUT.
std::chrono::duration<double> longest_wait();

/// Follows no redirect.
Reply send_once(const Request& request);

/// Whether the same request may fare better later.
bool is_passing_fault(const Reply& reply);

/// Sends what `make` returns, and again after a growing pause while `should_repeat` says so.
Reply send_patiently(const std::function<Request()>& make,
                     const std::function<bool(const Reply&)>& should_repeat = is_passing_fault);

using Query = std::map<std::string, std::string>;
/// "a=1&b=", encoded and in order, as a signed request's URL must have it.
std::string query_text(const Query& query);
Reply send_form(const std::string& url, const Query& form,
                const std::function<void(Request&)>& finish = {});

/// Asks a metadata server. There may be none, so only one that answers is asked again.
Reply ask_neighbour(Request request);

/// "CAUSE (HTTP 403 CODE)" at `name`. Without a cause and a remedy, those of any service. Only a
/// plain word counts as a `code`, so that no server gets a secret into a message.
Error http_error(const Path& name, const Reply& reply, std::string_view code = {},
                 std::string cause = {}, std::string remedy = {});
Error as_not_found(const Error& error);

/// Makes `request` fill `target` with the bytes from `offset` on.
void ask_for_range(Request& request, std::uint64_t offset, MutableBytes target);
/// Whether the reply to such a request has filled all `size` bytes.
bool has_filled(const Reply& reply, std::uint64_t offset, std::size_t size);

/// A decimal number; nullopt for any other text.
std::optional<std::uint64_t> whole_number(std::string_view text);
/// The text of the first element of that name in the body, or "".
std::string xml_element(const Reply& reply, const char* name);
/// Unix seconds, or 0.
double last_modified(const Reply& reply);
std::string without_last_slash(std::string url);

}  // namespace tfkeep::storage
