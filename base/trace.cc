#include <pthread.h>
#include <tfkeep/trace.h>
#include <unistd.h>

#include <limits>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/name_numbers.h"
#include "base/require.h"

namespace tfkeep {

std::atomic<std::uint64_t> detail::current_trace{0};

struct detail::SpanRecord {
  std::uint32_t name;
  std::uint32_t depth;
  std::int64_t start;
  std::atomic<std::int64_t> end{std::numeric_limits<std::int64_t>::max()};
};

namespace {

using detail::SpanRecord;

std::span<SpanRecord> records_in(const Buffer& block) {
  return {reinterpret_cast<SpanRecord*>(block.data()), block.size() / sizeof(SpanRecord)};
}

/// One thread's spans in one trace. Its thread appends without a lock; another may collect.
class ThreadLog {
 public:
  ThreadLog(std::uint64_t trace_serial, std::uint64_t log_serial)
      : trace(trace_serial), serial(log_serial) {
    pthread_getname_np(pthread_self(), thread_name_, sizeof thread_name_);
  }

  SpanRecord* open(std::string_view name) {
    const std::uint32_t number = numbers_.number_of(name);
    if (number >= names_.size() || unused_.empty()) make_room();
    auto* record = new (unused_.data()) SpanRecord{number, depth_++, ticks_now()};
    unused_ = unused_.subspan(1);
    count_.store(count_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    return record;
  }

  void close(SpanRecord& record) noexcept {
    record.end.store(ticks_now(), std::memory_order_relaxed);
    depth_ = record.depth;
  }

  Trace::Thread collect(const TickScale& scale, NameNumbers& all_names) {
    const std::lock_guard lock(mutex_);
    std::vector<std::uint32_t> renamed;
    renamed.reserve(names_.size());
    for (const std::string& name : names_) renamed.push_back(all_names.number_of(name));

    Trace::Thread thread{.id = thread_id_, .name = thread_name_};
    std::size_t left = count_.load(std::memory_order_acquire);
    thread.spans.reserve(left);
    for (const Buffer& block : blocks_) {
      const auto records = records_in(block).first(std::min(left, records_in(block).size()));
      left -= records.size();
      for (const SpanRecord& record : records) {
        const auto start = static_cast<std::int64_t>(scale.elapsed_ns(record.start));
        const auto end = static_cast<std::int64_t>(scale.elapsed_ns(record.end));
        thread.spans.push_back(
            {renamed[record.name], record.depth, start, std::max(end, start) - start});
      }
    }
    return thread;
  }

  const std::uint64_t trace;
  const std::uint64_t serial;

 private:
  void make_room() {
    const std::lock_guard lock(mutex_);
    while (names_.size() < numbers_.size()) names_.push_back(numbers_[names_.size()]);
    if (!unused_.empty()) return;
    // Short traces stay small, and long ones get huge pages.
    blocks_.emplace_back(std::size_t{blocks_.size() < 8 ? 32U : 2048U} << 10);
    unused_ = records_in(blocks_.back());
  }

  NameNumbers numbers_;
  std::span<SpanRecord> unused_;
  std::uint32_t depth_ = 0;
  std::atomic<std::size_t> count_{0};
  std::int64_t thread_id_ = gettid();
  char thread_name_[16] = {};

  std::mutex mutex_;  // Guards changes to the two below.
  std::vector<std::string> names_;
  std::vector<Buffer> blocks_;
};

struct Recorder {
  std::mutex mutex;
  std::uint64_t serials = 0;
  ClockMark start;
  std::vector<std::shared_ptr<ThreadLog>> logs;
};

// Never destroyed, so that spans may run while the program exits.
Recorder& recorder() {
  static auto* const state = [] {
    pthread_atfork([] { recorder().mutex.lock(); }, [] { recorder().mutex.unlock(); },
                   [] {
                     detail::current_trace = 0;  // The trace belongs to the parent.
                     recorder().mutex.unlock();
                   });
    return new Recorder;
  }();
  return *state;
}

// A plain pointer beside its owner, because reading it needs no guard.
thread_local ThreadLog* own_log = nullptr;

void set_own_log(std::shared_ptr<ThreadLog> log) {
  thread_local bool exiting = false;
  struct Owner {
    std::shared_ptr<ThreadLog> log;
    ~Owner() {
      own_log = nullptr;
      exiting = true;
    }
  };
  if (exiting) return;
  thread_local Owner owner;
  owner.log = std::move(log);
  own_log = owner.log.get();
}

void join_trace() {
  const std::lock_guard lock(recorder().mutex);
  if (!trace_is_on()) return set_own_log(nullptr);
  set_own_log(recorder().logs.emplace_back(
      std::make_shared<ThreadLog>(detail::current_trace, ++recorder().serials)));
}

std::vector<std::shared_ptr<ThreadLog>> end_trace() {
  detail::current_trace = 0;
  set_own_log(nullptr);
  return std::exchange(recorder().logs, {});
}

}  // namespace

void TraceSpan::begin(std::string_view name) {
  if (own_log == nullptr || own_log->trace != detail::current_trace.load()) join_trace();
  if (own_log == nullptr) return;
  log_ = own_log->serial;
  record_ = own_log->open(name);
}

void TraceSpan::end() noexcept {
  if (own_log != nullptr && own_log->serial == log_) own_log->close(*record_);
}

bool trace_on() {
  const std::lock_guard lock(recorder().mutex);
  if (trace_is_on()) return false;
  recorder().logs.clear();
  recorder().start = ClockMark{};
  detail::current_trace = ++recorder().serials;
  return true;
}

void trace_off() {
  const std::lock_guard lock(recorder().mutex);
  end_trace();
}

Trace trace_stop() {
  std::unique_lock lock(recorder().mutex);
  if (!trace_is_on()) refuse("no trace is on", "call trace_on() first");
  const auto logs = end_trace();
  const ClockMark start = recorder().start;
  const ClockMark stop;
  lock.unlock();

  Trace trace{.start_unix_ns = start.unix_ns, .duration_ns = stop.steady_ns - start.steady_ns};
  NameNumbers names;
  for (const auto& log : logs) trace.threads.push_back(log->collect({start, stop}, names));
  for (std::size_t i = 0; i < names.size(); ++i) trace.names.push_back(names[i]);
  return trace;
}

}  // namespace tfkeep
