#include "events/write/event_queue.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <protozero/pbf_writer.hpp>
#include <utility>
#include <vector>

#include "base/text.h"
#include "events/file_names.h"

namespace tfkeep::events {
namespace {

constexpr std::chrono::milliseconds longest_delay{250};
// Each write to a bucket sends the whole file again, so there they are rare and files stay small.
constexpr std::chrono::milliseconds longest_delay_in_bucket{5000};
constexpr std::size_t largest_file_in_bucket = std::size_t{1} << 20;
constexpr std::size_t page_size = 4096;
constexpr std::size_t smallest_buffer = std::size_t{16} << 10;
// A batch this large is written faster past the page cache.
constexpr std::size_t direct_size = std::size_t{1} << 20;

void check_file_name(const Path& folder, const std::string& name) {
  if (name.find('/') == std::string::npos && formats::is_event_file_name(name)) return;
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

/// For a call that waits for the thread. A handler that ran meanwhile would find the gate open, and
/// could hang inside the condition variables.
struct NoHandlers : HeldSignals {
  NoHandlers() { let_in_unhandled(); }
};

}  // namespace

/// Lets a fork happen only between the calls of every EventQueue, and restarts them in the child.
class OpenQueues {
 public:
  static OpenQueues& get() {
    // Never destroyed, so that writers with static lifetime can still close.
    static auto* const queues = new OpenQueues;
    return *queues;
  }

  void add(EventQueue* queue) {
    const Turn turn(list_gate_);
    queues_.push_back(queue);
  }

  void remove(EventQueue* queue) {
    const Turn turn(list_gate_);
    std::erase(queues_, queue);
  }

  Gate shared_gate{"the summary writer"};

 private:
  OpenQueues() {
    pthread_atfork([] { get().enter_all(); }, [] { get().leave_all(); },
                   [] {
                     for (EventQueue* queue : get().queues_) queue->restart_in_child();
                     get().leave_all();
                   });
  }

  void enter_all() {
    std::vector<Gate*> entered;
    const auto enter = [&](Gate& gate) {
      if (gate.enter() == Gate::Entry::Taken) entered.push_back(&gate);
    };
    enter(shared_gate);
    enter(list_gate_);
    for (EventQueue* queue : queues_) enter(queue->gate_);
    entered_ = std::move(entered);
  }

  void leave_all() {
    for (Gate* gate : std::exchange(entered_, {})) gate->leave();
  }

  Gate list_gate_{"the list of summary writers"};
  std::vector<EventQueue*> queues_;
  std::vector<Gate*> entered_;
};

Gate& fork_safe_gate() { return OpenQueues::get().shared_gate; }

EventQueue::EventQueue(Path folder, SummaryWriterOptions options, const EventQueue* parent)
    : folder_(std::move(folder)),
      is_in_bucket_(!storage::is_local(folder_)),
      options_(std::move(options)) {
  if (parent != nullptr && parent->inherited_) mark_inherited();
  check_file_name(folder_, options_.file_name.empty() ? event_file_name(0, options_.file_suffix)
                                                      : options_.file_name);
  {
    const NoHandlers no_handlers;
    Lock lock(gate_);
    open(lock);
  }
  OpenQueues::get().add(this);
  flush_at_exit_.emplace([this] { finish_quietly(&EventQueue::flush); });
}

EventQueue::~EventQueue() {
  flush_at_exit_.reset();
  finish_quietly(&EventQueue::close);
  OpenQueues::get().remove(this);
  if (worker_) worker_->thread.join();
}

void EventQueue::open(Lock& /*held*/) {
  const std::string name = options_.file_name.empty()
                               ? next_event_file_name(folder_, options_.file_suffix)
                               : options_.file_name;
  file_ = storage::store_of(folder_).open_log(folder_ / name);
  path_ = folder_ / name;
  file_size_ = sequels_ = 0;
  filling_ = Batch{.buffer = Buffer(smallest_buffer)};
  for (const std::string& event : opening_events(options_.resume_step)) {
    filling_.add(event.size(), false,
                 [&](std::byte* target) { std::memcpy(target, event.data(), event.size()); });
  }
  write(filling_);  // A reader takes an empty file for one that was cut short.
  written_ = taken_ = filling_.size();
  filling_.begin = filling_.end;
  const HeldSignals not_for_the_thread;
  std::thread thread([this] { run(); });
  if (!worker_) worker_ = std::make_unique<Worker>();
  if (worker_->thread.joinable()) worker_->thread.join();
  worker_->thread = std::move(thread);
  closing_ = stopped_ = urgent_ = failure_thrown_ = false;
  failure_ = nullptr;
  ++files_opened_;
}

void EventQueue::reopen(Lock& lock) {
  if (worker_) worker_->progressed.wait(lock, [&] { return stopped_ || !closing_; });
  if (!closing_) return;  // Another thread has done it.
  if (!failure_thrown_) throw_if_failed();
  leave_first_file();
  open(lock);
}

void EventQueue::leave_first_file() {
  options_.resume_step.reset();  // A second restart would discard the first file's points.
  options_.file_name.clear();
}

void EventQueue::mark_inherited() {
  inherited_ = options_.wait_for_writes = true;
  leave_first_file();
}

void EventQueue::restart_in_child() {
  leave_to_parent(std::move(worker_));
  filling_.begin = filling_.end = unchecked_end_ = taken_ = written_ = 0;
  stopped_ = failure_thrown_ = false;
  failure_ = nullptr;
  mark_inherited();
}

void EventQueue::make_room(Lock& lock, std::size_t size) {
  const std::size_t capacity = options_.queue_bytes / 2;
  const NoHandlers no_handlers;
  for (;;) {
    if (closing_ && options_.reopen) reopen(lock);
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
  unchecked_end_ =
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
  const Lock lock(gate_);
  if (!closing_ || !options_.reopen) throw_unless_open();
}

void EventQueue::wait_until_written(Lock& lock) {
  const NoHandlers no_handlers;
  const std::uint64_t file = files_opened_;
  const std::uint64_t target = taken_ + filling_.size();
  if (filling_.size() > 0) hurry();
  worker_->progressed.wait(lock,
                           [&] { return written_ >= target || failure_ || files_opened_ != file; });
  throw_if_failed();
}

void EventQueue::flush() {
  Lock lock(gate_);
  if (worker_) wait_until_written(lock);
}

void EventQueue::close() {
  const NoHandlers no_handlers;
  Lock lock(gate_);
  closing_ = true;
  unchecked_end_ = 0;
  if (!worker_) return;
  worker_->wanted.notify_one();
  const std::uint64_t file = files_opened_;
  worker_->progressed.wait(lock, [&] { return stopped_ || files_opened_ != file; });
  throw_if_failed();
}

void EventQueue::finish_quietly(void (EventQueue::*finish)()) noexcept {
  gate_.open_if_stuck(/*is_leaving_for_good=*/true);
  try {
    if (const Lock lock(gate_); failure_thrown_) return;
    (this->*finish)();
  } catch (const Error& error) {
    // The events are in their file, whose folder the program has since moved or deleted.
    if (error.code() == ErrorCode::NotFound) return;
    report_loss("events were lost", error);
  } catch (const std::exception& error) {
    report_loss("events were lost", error);
  }
}

Path EventQueue::path() {
  const Lock lock(gate_);
  return path_;
}

void EventQueue::run() {
  // A limit on file size must fail a write, not kill the program.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  Batch writing;
  Lock lock(gate_);
  try {
    for (;;) {
      worker_->wanted.wait(lock, [&] { return filling_.size() > 0 || closing_; });
      worker_->wanted.wait_for(lock, is_in_bucket_ ? longest_delay_in_bucket : longest_delay,
                               [&] { return urgent_ || closing_; });
      if (filling_.size() == 0) break;
      std::swap(filling_, writing);
      taken_ += writing.size();
      filling_.begin = filling_.end = taken_ % page_size;  // In step with the file's pages.
      unchecked_end_ = 0;
      urgent_ = false;
      worker_->progressed.notify_all();
      lock.unlock();
      write(writing);
      lock.lock();
      written_ = taken_;
      worker_->progressed.notify_all();
    }
    lock.unlock();
    file_->close();
    lock.lock();
  } catch (...) {
    if (!lock) lock.lock();
    failure_ = std::current_exception();
    unchecked_end_ = 0;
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
    if (load<std::uint32_t>(frame + formats::frame_length_size) != 0) {
      std::byte* const time = frame + formats::frame_header_size + wall_time_offset;
      store(time, start_time + scale.elapsed_ns(load<std::int64_t>(time)) * 1e-9);
    }
    formats::seal_frame(frame, size);
    frame += size + formats::frame_overhead;
  }
}

void EventQueue::write(Batch& batch) {
  batch.seal();
  if (is_in_bucket_) {
    write_to_bucket(batch.bytes());
  } else {
    write_to_disk(batch);
  }
  // One huge event should not keep its memory.
  if (batch.buffer.size() > std::max(options_.queue_bytes, direct_size)) batch.buffer = {};
}

void EventQueue::write_to_bucket(Bytes bytes) {
  if (file_size_ != 0 && file_size_ + bytes.size() > largest_file_in_bucket) {
    // The name sorts right after the last, so TensorBoard goes on to it.
    file_ =
        storage::store_of(folder_).open_log(fmt::format("{}.{:06}", path_.native(), ++sequels_));
    file_size_ = 0;
  }
  file_->write(bytes);
  file_size_ += bytes.size();
}

void EventQueue::write_to_disk(const Batch& batch) {
  Bytes bytes = batch.bytes();
  if (bytes.size() >= direct_size) {
    const std::size_t head = (page_size - batch.begin) % page_size;
    const std::size_t pages = (bytes.size() - head) / page_size * page_size;
    file_->write(bytes.first(head));
    file_->write_uncached(bytes.subspan(head, pages));
    bytes = bytes.subspan(head + pages);
  }
  file_->write(bytes);
}

}  // namespace tfkeep::events
