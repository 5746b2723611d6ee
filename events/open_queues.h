#pragma once

#include <mutex>
#include <vector>

namespace tfkeep {

class EventQueue;

/// Looks after every EventQueue at a fork and at exit.
class OpenQueues {
 public:
  static OpenQueues& get();

  void add(EventQueue* queue);
  void remove(EventQueue* queue);
  void flush_all();

  /// For writers' other shared state. No fork leaves it held.
  static std::mutex& fork_safe_mutex() { return get().shared_mutex_; }

 private:
  OpenQueues();
  void lock_all();
  void unlock_all();

  std::mutex shared_mutex_;
  std::mutex mutex_;
  std::vector<EventQueue*> queues_;
};

}  // namespace tfkeep
