#pragma once

#include <tfkeep/runtime.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "storage/bucket/traffic.h"

namespace tfkeep::cli {

/// Shows progress in bytes on stderr, if that is a terminal and the job is not over at once.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// For a library call's options; valid while this object lives.
  [[nodiscard]] Progress callback();

  /// Clears the bar's line, if one is showing, to make room for other output.
  static void erase();

 private:
  using Clock = std::chrono::steady_clock;
  void draw();

  std::string label_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_drawn_ = start_;
  std::mutex mutex_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
  std::optional<storage::UploadWatch> uploads_;
};

}  // namespace tfkeep::cli
