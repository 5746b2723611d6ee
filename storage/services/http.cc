#include "storage/services/http.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <pugixml.hpp>
#include <random>
#include <thread>

#include "storage/services/encoding.h"
#include "storage/services/settings.h"

namespace tfkeep::storage {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int fewest_attempts = 3;

/// Until some server has answered, a failure to connect is more likely a wrong address.
std::atomic<bool> has_had_a_reply{false};

void pause_for(Seconds length) {
  using Clock = std::chrono::steady_clock;
  for (const auto end = Clock::now() + length; Clock::now() < end;) {
    service_host().throw_if_stopped();
    std::this_thread::sleep_for(std::min<Seconds>(end - Clock::now(), Seconds(0.02)));
  }
}

bool starts_at(const Reply& reply, std::uint64_t offset) {
  if (reply.status != 206) return reply.status == 200 && offset == 0;
  return reply.header("content-range").starts_with(fmt::format("bytes {}-", offset));
}

}  // namespace

Seconds longest_wait() {
  const std::string chosen = variable({"TFKEEP_TIMEOUT"});
  double seconds = 30;
  const char* const end = chosen.data() + chosen.size();
  if (std::from_chars(chosen.data(), end, seconds).ptr == end && seconds > 0)
    return Seconds(seconds);
  throw Error(ErrorCode::InvalidArgument, "TFKEEP_TIMEOUT must be a number of seconds above 0");
}

bool is_passing_fault(const Reply& reply) {
  constexpr long passing[] = {408, 429, 500, 502, 503, 504};
  return reply.status == 0 ? !reply.is_lasting
                           : std::ranges::find(passing, reply.status) != std::end(passing);
}

Reply send_patiently(const std::function<Request()>& make,
                     const std::function<bool(const Reply&)>& should_repeat) {
  const Seconds patience = longest_wait();
  const auto start = std::chrono::steady_clock::now();
  Seconds pause = patience / 300;
  for (int attempt = 1;; ++attempt) {
    Reply reply = send_once(make());
    reply.attempts = attempt;
    if (reply.status != 0) has_had_a_reply = true;
    const bool has_time = has_had_a_reply && std::chrono::steady_clock::now() - start < patience;
    if (!should_repeat(reply) || (attempt >= fewest_attempts && !has_time)) return reply;
    // At random, so that the requests that failed together do not come back together.
    std::random_device random;
    pause_for(pause * std::uniform_real_distribution(0.5, 1.0)(random));
    pause = std::min(2 * pause, patience / 4);
  }
}

std::string query_text(const Query& query) {
  std::string text;
  for (const auto& [name, value] : query)
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, url_encoded(value));
  return text;
}

Reply send_form(const std::string& url, const Query& form,
                const std::function<void(Request&)>& finish) {
  const std::string body = query_text(form);
  return send_patiently([&] {
    Request request{
        "POST", url, {{"content-type", "application/x-www-form-urlencoded"}}, {bytes_of(body)}};
    if (finish) finish(request);
    return request;
  });
}

Reply ask_neighbour(Request request) {
  request.is_to_neighbour = true;
  return send_patiently(
      [&] { return request; },
      [](const Reply& reply) { return reply.status != 0 && is_passing_fault(reply); });
}

Error http_error(const Path& name, const Reply& reply, std::string_view code, std::string cause,
                 std::string remedy) {
  if (cause.empty() && reply.failure.find("cert") != std::string::npos) {
    cause = "the server's certificate cannot be verified";
    remedy = "check the host's name, or name its authority's certificate in SSL_CERT_FILE";
  } else if (cause.empty() && reply.status == 0) {
    cause = "the server cannot be reached";
    remedy = "check the address and the network, or allow more seconds in TFKEEP_TIMEOUT";
  } else if (cause.empty() && (is_passing_fault(reply) || reply.attempts >= fewest_attempts)) {
    cause = "the server keeps failing";
    remedy = "try again later, or allow more seconds in TFKEEP_TIMEOUT";
  } else if (cause.empty()) {
    cause = "the server's reply is not what was asked for";
    remedy = "check the address, and any proxy on the way";
  }
  constexpr std::size_t longest_code = 40;
  std::string detail = reply.status == 0 ? reply.failure : fmt::format("HTTP {}", reply.status);
  if (!code.empty() && code.size() <= longest_code && url_encoded(code) == code)
    detail += fmt::format(" {}", code);
  if (reply.attempts > 1) detail += fmt::format(", {} attempts", reply.attempts);
  return {ErrorCode::Io, Location{name}, fmt::format("{} ({})", cause, detail), std::move(remedy)};
}

Error as_not_found(const Error& error) {
  return {ErrorCode::NotFound, Location{error.path()}, error.cause(), error.remedy()};
}

void ask_for_range(Request& request, std::uint64_t offset, MutableBytes target) {
  request.headers["range"] = fmt::format("bytes={}-{}", offset, offset + target.size() - 1);
  request.take_body = [offset, target](const Reply& so_far, Bytes piece) {
    if (so_far.body_size == 0 && !starts_at(so_far, offset)) return false;
    const MutableBytes room = target.subspan(so_far.body_size);
    std::memcpy(room.data(), piece.data(), std::min(room.size(), piece.size()));
    return piece.size() <= room.size();
  };
}

bool has_filled(const Reply& reply, std::uint64_t offset, std::size_t size) {
  return starts_at(reply, offset) && reply.body_size >= size;
}

std::optional<std::uint64_t> whole_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

std::string xml_element(const Reply& reply, const char* name) {
  pugi::xml_document document;
  document.load_buffer(reply.body.data(), reply.body.size());
  return document
      .find_node([&](const pugi::xml_node& node) { return std::string_view(node.name()) == name; })
      .child_value();
}

double last_modified(const Reply& reply) {
  const std::time_t time = curl_getdate(reply.header("last-modified").c_str(), nullptr);
  return static_cast<double>(std::max<std::time_t>(time, 0));
}

std::string without_last_slash(std::string url) { return url.erase(url.find_last_not_of('/') + 1); }

}  // namespace tfkeep::storage
