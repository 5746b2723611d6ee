#pragma once

#include <functional>
#include <limits>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.h"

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
  Credentials get(const std::string& settings, const std::function<Credentials()>& find) {
    constexpr double margin = 300;
    const std::lock_guard lock(mutex_);
    const double now = unix_seconds_now();
    if (!kept_ || settings != settings_ || now >= renewal_) {
      kept_ = find();
      settings_ = settings;
      found_ = now;
      // Those that are found close to their end are asked for again at half of what is left.
      renewal_ = std::max(kept_->expiry - margin, (now + kept_->expiry) / 2);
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
  std::mutex mutex_;
  std::optional<Credentials> kept_;
  std::string settings_;
  double found_ = 0;
  double renewal_ = 0;
};

}  // namespace tfkeep::storage
