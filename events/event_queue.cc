#include "events/event_queue.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <protozero/pbf_writer.hpp>
#include <utility>
#include <vector>

#include "base/text.h"
#include "events/file_names.h"
#include "events/open_queues.h"

namespace tfkeep {
namespace {

constexpr std::chrono::milliseconds longest_delay{250};
constexpr std::size_t page_size = 4096;
constexpr std::size_t smallest_buffer = std::size_t{16} << 10;
// A batch this large is written faster past the page cache.
constexpr std::size_t direct_size = std::size_t{1} << 20;

void check_file_name(const std::filesystem::path& folder, const std::string& name) {
  if (name.find('/') == std::string::npos && is_event_file_name(name)) return;
  throw Error(
      ErrorCode::InvalidArgument, Location{folder},
      fmt::format("TensorBoard would ignore an event file named {}", quote(name)),
      R"(use a name that has "tfevents" in it, no "/", and no ".profile-empty" at its end)");
}

/// The file's first events. TensorBoard ignores a run's first START, so a resume writes two.
std::vector<std::string> opening_events(std::optional<std::int64_t> resume_step) {
  const double now = unix_seconds_now();
  std::vector<std::string> events{encode_version_event(now)};
  if (resume_step) {
    std::string start;
    protozero::pbf_writer(start).add_enum(field::session_log::status,
                                          field::session_log::status_start);
    events.insert(events.end(), 2,
                  encode_event(*resume_step, now, field::event::session_log, start));
  }
  return events;
}

}  // namespace

EventQueue::EventQueue(std::filesystem::path folder, SummaryWriterOptions options,
                       const EventQueue* parent)
    : folder_(std::move(folder)), options_(std::move(options)) {
  if (parent != nullptr && parent->inherited_) mark_inherited();
  check_file_name(folder_, options_.file_name.empty() ? event_file_name(0, options_.file_suffix)
                                                      : options_.file_name);
  {
    Lock lock(mutex_);
    open(lock);
  }
  OpenQueues::get().add(this);
}

EventQueue::~EventQueue() {
  finish_quietly(&EventQueue::close);
  OpenQueues::get().remove(this);
  if (worker_) worker_->thread.join();
}

void EventQueue::open(Lock& /*held*/) {
  create_folders(folder_);
  const std::string name = options_.file_name.empty()
                               ? next_event_file_name(folder_, options_.file_suffix)
                               : options_.file_name;
  file_ = file_system().create(folder_ / name, default_permissions);
  filling_ = Batch{.buffer = Buffer(smallest_buffer)};
  for (const std::string& event : opening_events(options_.resume_step)) {
    filling_.add(event.size(), false,
                 [&](std::byte* target) { std::memcpy(target, event.data(), event.size()); });
  }
  write(filling_);  // A reader takes an empty file for one that was cut short.
  written_ = taken_ = filling_.size();
  filling_.begin = filling_.end;
  auto worker = std::make_unique<Worker>();
  worker->thread = std::thread([this] { run(); });
  worker_ = std::move(worker);
}

void EventQueue::mark_inherited() {
  inherited_ = true;
  options_.resume_step.reset();  // A second restart would discard the parent's new points.
  options_.file_name.clear();
}

void EventQueue::restart_in_child() {
  std::ignore = worker_.release();  // NOLINT(bugprone-unused-return-value): see Worker
  filling_.begin = filling_.end = easy_end_ = taken_ = written_ = 0;
  stopped_ = failure_thrown_ = false;
  failure_ = nullptr;
  mark_inherited();
}

/// The holder needs only nanoseconds, so sleeping in the kernel would cost far more than the wait.
void EventQueue::contend(Lock& lock) {
  for (int attempt = 0; attempt < 8; ++attempt) {
    const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(2);
    while (std::chrono::steady_clock::now() < until) {
    }
    if (lock.try_lock()) return;
  }
  lock.lock();
}

void EventQueue::make_room(Lock& lock, std::size_t size) {
  const std::size_t capacity = options_.queue_bytes / 2;
  for (;;) {
    throw_unless_open();
    if (!worker_) open(lock);
    if (filling_.size() == 0 || filling_.size() + size <= capacity) break;
    hurry();
    worker_->progressed.wait(lock);
  }
  if (filling_.size() == 0) {
    filling_.started = ClockMark{};
    worker_->wanted.notify_one();
  }
  // The thread starts at the halfway mark, so that callers need not wait for it to wake.
  const bool past_half = filling_.size() + size > capacity / 2;
  if (past_half) hurry();
  const std::size_t needed = std::max(filling_.end + size, smallest_buffer);
  filling_.buffer.grow(needed > direct_size / 4 ? std::max(needed, capacity) : needed,
                       std::min(filling_.end, filling_.buffer.size()));
  easy_end_ =
      std::min(filling_.buffer.size(), filling_.begin + (past_half ? capacity : capacity / 2));
}

void EventQueue::hurry() {
  if (!std::exchange(urgent_, true)) worker_->wanted.notify_one();
}

void EventQueue::throw_if_failed() {
  if (!failure_) return;
  failure_thrown_ = true;
  std::rethrow_exception(failure_);
}

void EventQueue::throw_unless_open() {
  throw_if_failed();
  if (closing_) {
    throw Error(ErrorCode::InvalidArgument, Location{folder_}, "the summary writer is closed");
  }
}

void EventQueue::require_open() {
  const Lock lock(mutex_);
  throw_unless_open();
}

void EventQueue::wait_until_written(Lock& lock) {
  const std::uint64_t target = taken_ + filling_.size();
  if (filling_.size() > 0) hurry();
  while (written_ < target && !failure_) worker_->progressed.wait(lock);
  throw_if_failed();
}

void EventQueue::flush() {
  Lock lock(mutex_);
  if (worker_) wait_until_written(lock);
}

void EventQueue::close() {
  Lock lock(mutex_);
  closing_ = true;
  easy_end_ = 0;
  if (!worker_) return;
  worker_->wanted.notify_one();
  worker_->progressed.wait(lock, [&] { return stopped_; });
  throw_if_failed();
}

void EventQueue::finish_quietly(void (EventQueue::*finish)()) noexcept {
  Lock lock(mutex_);
  if (failure_thrown_) return;
  lock.unlock();
  try {
    (this->*finish)();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tfkeep: events were lost: %s\n", printable(error.what()).c_str());
  }
}

std::filesystem::path EventQueue::path() {
  const Lock lock(mutex_);
  return file_->path();
}

void EventQueue::run() {
  // Signals are for the program's own threads; and a file-size limit must fail a write, not kill.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  Batch writing;
  Lock lock(mutex_);
  try {
    for (;;) {
      worker_->wanted.wait(lock, [&] { return filling_.size() > 0 || closing_; });
      worker_->wanted.wait_for(lock, longest_delay, [&] { return urgent_ || closing_; });
      if (filling_.size() == 0) break;
      std::swap(filling_, writing);
      taken_ += writing.size();
      filling_.begin = filling_.end = taken_ % page_size;  // In step with the file's pages.
      easy_end_ = 0;
      urgent_ = false;
      worker_->progressed.notify_all();
      lock.unlock();
      write(writing);
      lock.lock();
      written_ = taken_;
      worker_->progressed.notify_all();
    }
    lock.unlock();
    file_->sync();
    file_->close();
    file_system().sync_folder(folder_);
    lock.lock();
  } catch (...) {
    if (!lock) lock.lock();
    failure_ = std::current_exception();
    easy_end_ = 0;
  }
  filling_ = {};
  stopped_ = true;
  worker_->progressed.notify_all();
}

void EventQueue::Batch::seal() {
  const TickScale scale(started, ClockMark{});
  const double start_time = static_cast<double>(started.unix_ns) / 1e9;
  for (std::byte* frame = buffer.data() + begin; frame < buffer.data() + end;) {
    const auto size = load<std::uint64_t>(frame);
    if (load<std::uint32_t>(frame + 8) != 0) {
      std::byte* const time = frame + frame_header_size + wall_time_offset;
      store(time, start_time + scale.elapsed_ns(load<std::int64_t>(time)) * 1e-9);
    }
    seal_frame(frame, size);
    frame += size + frame_overhead;
  }
}

void EventQueue::write(Batch& batch) {
  batch.seal();
  Bytes bytes = batch.buffer.bytes().subspan(batch.begin, batch.size());
  if (bytes.size() >= direct_size) {
    const std::size_t head = (page_size - batch.begin) % page_size;
    const std::size_t pages = (bytes.size() - head) / page_size * page_size;
    file_->write(bytes.first(head), File::Cache::Use);
    file_->write(bytes.subspan(head, pages), File::Cache::Bypass);
    bytes = bytes.subspan(head + pages);
  }
  file_->write(bytes, File::Cache::Use);
  // One huge event should not keep its memory.
  if (batch.buffer.size() > std::max(options_.queue_bytes, direct_size)) batch.buffer = {};
}

}  // namespace tfkeep
