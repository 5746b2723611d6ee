#pragma once

#include <tfkeep/summary_writer.h>

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/threads/exit.h"
#include "base/threads/gate.h"
#include "events/write/event_encoder.h"
#include "formats/record/record_frame.h"
#include "storage/store.h"

namespace tfkeep::events {

/// A growing event file, and the thread that writes it. Callers encode events straight into one
/// buffer while the thread checksums and writes the other. SummaryWriter states the contract.
class EventQueue {
 public:
  /// A queue that belongs with `parent` behaves as that one does after a fork.
  EventQueue(Path folder, SummaryWriterOptions options, const EventQueue* parent = nullptr);
  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;
  ~EventQueue();

  /// Queues the `size` bytes that encode(target) writes: an Event that starts with its wall time,
  /// which is replaced by the present if `stamp_now`.
  template <class Encode>
  void append(std::size_t size, bool stamp_now, Encode encode) {
    Lock lock(gate_);
    if (filling_.end + size + formats::frame_overhead > unchecked_end_) [[unlikely]] {
      make_room(lock, size + formats::frame_overhead);
    }
    filling_.add(size, stamp_now, encode);
    if (options_.wait_for_writes) [[unlikely]] {
      wait_until_written(lock);
    }
  }

  /// Throws what append() would.
  void require_open();
  void flush();
  void close();
  [[nodiscard]] Path path();

 private:
  /// Frames without checksums. Until it is sealed, a frame's first checksum says whether its wall
  /// time is still in ticks.
  struct Batch {
    template <class Encode>
    void add(std::size_t size, bool stamp_now, Encode encode) {
      std::byte* const frame = buffer.data() + end;
      store<std::uint64_t>(frame, size);
      store<std::uint32_t>(frame + formats::frame_length_size, stamp_now);
      encode(frame + formats::frame_header_size);
      if (stamp_now) store(frame + formats::frame_header_size + wall_time_offset, ticks_now());
      // A signal handler may exit at any point, and then what lies before `end` is written.
      std::atomic_signal_fence(std::memory_order_release);
      end += size + formats::frame_overhead;
    }
    void seal();
    [[nodiscard]] std::size_t size() const { return end - begin; }
    [[nodiscard]] Bytes bytes() const { return buffer.bytes().subspan(begin, size()); }

    Buffer buffer;
    std::size_t begin = 0;
    std::size_t end = 0;
    ClockMark started;
  };
  /// What a forked child must abandon, because the threads that were using it are gone.
  struct Worker {
    std::condition_variable_any wanted;
    std::condition_variable_any progressed;
    std::thread thread;
  };
  friend class OpenQueues;
  using Lock = std::unique_lock<Gate>;

  void open(Lock& lock);
  void reopen(Lock& lock);
  void make_room(Lock& lock, std::size_t size);
  void wait_until_written(Lock& lock);
  void hurry();
  void throw_if_failed();
  void throw_unless_open();
  void run();
  void write(Batch& batch);
  void write_to_bucket(Bytes bytes);
  void write_to_disk(const Batch& batch);
  void leave_first_file();
  void mark_inherited();
  void restart_in_child();
  void finish_quietly(void (EventQueue::*finish)()) noexcept;

  const Path folder_;
  const bool is_in_bucket_;
  SummaryWriterOptions options_;

  Gate gate_{"the summary writer"};
  Batch filling_;
  // An append that ends by this place in `filling_` skips make_room(). It is 0 whenever the
  // next one must check the queue's state or wake the thread.
  std::size_t unchecked_end_ = 0;
  bool inherited_ = false;
  std::uint64_t taken_ = 0;  // Bytes that the thread has taken, and of those, written.
  std::uint64_t written_ = 0;
  bool urgent_ = false;
  bool closing_ = false;
  bool stopped_ = false;
  std::uint64_t files_opened_ = 0;
  std::exception_ptr failure_;
  bool failure_thrown_ = false;
  Path path_;
  std::unique_ptr<storage::Writer> file_;
  std::size_t file_size_ = 0;  // In a bucket, where a file is followed by sequels.
  std::size_t sequels_ = 0;
  std::unique_ptr<Worker> worker_;
  std::optional<ExitDuty> flush_at_exit_;
};

/// For writers' other shared state. No fork leaves it shut.
Gate& fork_safe_gate();

}  // namespace tfkeep::events
