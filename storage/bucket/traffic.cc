#include "storage/bucket/traffic.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/threads/per_process.h"

namespace tfkeep::storage {
namespace {

struct Traffic {
  std::atomic<std::uint64_t> memory_for_work{0};
  std::atomic<std::int64_t> written{0};
  std::atomic<std::int64_t> sent{0};
  std::mutex watching;
  std::function<void()> news;
};

}  // namespace

MemoryForWork::MemoryForWork(std::uint64_t bytes) : bytes_(bytes) {
  per_process<Traffic>().memory_for_work += bytes;
}

MemoryForWork::~MemoryForWork() { per_process<Traffic>().memory_for_work -= bytes_; }

std::uint64_t memory_for_transfers(std::uint64_t usual) {
  constexpr std::uint64_t all = std::uint64_t{144} << 20;
  const std::uint64_t taken =
      std::min(per_process<Traffic>().memory_for_work.load(), all / 16 * 15);
  return usual * (all - taken) / all;
}

UploadWatch::UploadWatch(std::function<void()> news) {
  Traffic& traffic = per_process<Traffic>();
  const std::lock_guard lock(traffic.watching);
  traffic.written = traffic.sent = 0;
  traffic.news = std::move(news);
}

UploadWatch::~UploadWatch() {
  Traffic& traffic = per_process<Traffic>();
  const std::lock_guard lock(traffic.watching);
  traffic.news = nullptr;
}

double share_uploaded() {
  const Traffic& traffic = per_process<Traffic>();
  const auto written = static_cast<double>(traffic.written);
  return written == 0 ? 1 : std::clamp(static_cast<double>(traffic.sent) / written, 0.0, 1.0);
}

void count_written(std::int64_t bytes) { per_process<Traffic>().written += bytes; }

void count_sent(std::int64_t bytes) {
  Traffic& traffic = per_process<Traffic>();
  traffic.sent += bytes;
  const std::unique_lock lock(traffic.watching, std::try_to_lock);
  if (lock && traffic.news) traffic.news();
}

}  // namespace tfkeep::storage
