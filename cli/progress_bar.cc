#include "cli/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <utility>

#include "base/text.h"

namespace tfkeep::cli {
namespace {

constexpr std::chrono::milliseconds redraw_interval{100};
constexpr std::size_t bar_width = 24;

std::atomic<bool> showing{false};

}  // namespace

ProgressBar::ProgressBar(std::string label) : label_(std::move(label)) {}

ProgressBar::~ProgressBar() {
  uploads_.reset();
  erase();
}

Progress ProgressBar::callback() {
  if (isatty(STDERR_FILENO) == 0) return {};
  uploads_.emplace([this] {
    const std::lock_guard lock(mutex_);
    if (done_ != 0) draw();
  });
  return [this](std::uint64_t done, std::uint64_t total) {
    const std::lock_guard lock(mutex_);
    done_ = done;
    total_ = total;
    draw();
  };
}

void ProgressBar::erase() {
  if (showing.exchange(false)) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::draw() {
  const Clock::time_point now = Clock::now();
  if (now - last_drawn_ < redraw_interval) return;
  last_drawn_ = now;

  // Work counts only once its result has left for the bucket.
  const auto done =
      static_cast<std::uint64_t>(static_cast<double>(done_) * storage::share_uploaded());
  std::string line = label_;
  if (total_ != 0) {
    const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total_));
    const auto filled = static_cast<std::size_t>(share * bar_width);
    line += fmt::format(" [{:<{}}] {:3.0f}%", std::string(filled, '#'), bar_width, share * 100);
  }
  const double rate =
      static_cast<double>(done) / std::chrono::duration<double>(now - start_).count();
  line += fmt::format("  {}  {}/s", byte_size(done), byte_size(static_cast<std::uint64_t>(rate)));
  // Wrapping is off while drawing: a wrapped line could not be drawn over.
  std::fputs(fmt::format("\r\x1b[?7l{}\x1b[K\x1b[?7h", line).c_str(), stderr);
  showing = true;
}

}  // namespace tfkeep::cli
