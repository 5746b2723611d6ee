#pragma once

#include <tfkeep/error.h>

#include <atomic>
#include <functional>
#include <limits>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.h"
#include "storage/services/http.h"

namespace tfkeep::storage {

/// Who a request comes from. Without a `secret`, it is anonymous.
struct Credentials {
  std::string key_id;  ///< Only for AWS.
  std::string secret;  ///< AWS's secret key, or Google's access token.
  std::string session_token;
  double expiry = std::numeric_limits<double>::infinity();  ///< Unix seconds.
  std::string source;                                       ///< For messages: "the environment".

  /// As in "access is denied to …".
  [[nodiscard]] std::string owner() const {
    return secret.empty() ? "anonymous requests, and no credentials were found"
                          : "the credentials from " + source;
  }
};

/// Keeps credentials until shortly before they expire, or the settings that chose them change.
class CredentialCache {
 public:
  /// Throws what `find` throws, at `wanted` unless that names a file of its own.
  Credentials get(const Path& wanted, const std::string& settings,
                  const std::function<Credentials()>& find) {
    const unsigned failures_before = failures_;
    const std::lock_guard lock(mutex_);
    if (settings != settings_) kept_.reset();
    settings_ = settings;
    if (kept_ && unix_seconds_now() < renewal_) return *kept_;
    try {
      // Or else each thread that has waited would sit through the same retries in turn.
      if (failures_ != failures_before) throw Error(*last_failure_);
      renew(find);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Interrupted || !error.path().empty()) throw;
      throw error.at({wanted});
    }
    return *kept_;
  }

  /// After a server has refused `used`: whether to look for others. Where none were found, a look
  /// takes a second, so that is not done for each request.
  bool forget(const Credentials& used) {
    constexpr double seconds_between_searches = 60;
    const std::lock_guard lock(mutex_);
    if (used.secret.empty() && unix_seconds_now() - found_ < seconds_between_searches) return false;
    if (kept_ && kept_->secret == used.secret) kept_.reset();
    return true;
  }

 private:
  void renew(const std::function<Credentials()>& find) {
    constexpr double margin = 300;
    try {
      kept_ = find();
    } catch (const Error& error) {
      service_host().throw_if_stopped();  // Which says nothing about the source.
      // Those that still hold outlast a short failure of their source.
      if (!kept_ || unix_seconds_now() >= kept_->expiry) {
        last_failure_ = error;
        ++failures_;
        throw;
      }
    }
    found_ = unix_seconds_now();
    // Those that are close to their end are asked for again at half of what is left.
    renewal_ = std::max(kept_->expiry - margin, (found_ + kept_->expiry) / 2);
  }

  std::mutex mutex_;
  std::optional<Credentials> kept_;
  std::string settings_;
  double found_ = 0;
  double renewal_ = 0;
  std::optional<Error> last_failure_;
  std::atomic<unsigned> failures_{0};
};

}  // namespace tfkeep::storage
