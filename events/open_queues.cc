#include "events/open_queues.h"

#include <pthread.h>

#include "events/event_queue.h"

namespace tfkeep {
namespace {

// Runs after static destructors and atexit handlers, which may still log.
[[gnu::destructor]] void flush_at_exit() { OpenQueues::get().flush_all(); }

}  // namespace

OpenQueues& OpenQueues::get() {
  // Never destroyed, so that writers with static lifetime can still close.
  static auto* const queues = new OpenQueues;
  return *queues;
}

OpenQueues::OpenQueues() {
  pthread_atfork([] { get().lock_all(); }, [] { get().unlock_all(); },
                 [] {
                   for (EventQueue* queue : get().queues_) queue->restart_in_child();
                   get().unlock_all();
                 });
}

void OpenQueues::add(EventQueue* queue) {
  const std::lock_guard lock(mutex_);
  queues_.push_back(queue);
}

void OpenQueues::remove(EventQueue* queue) {
  const std::lock_guard lock(mutex_);
  std::erase(queues_, queue);
}

void OpenQueues::flush_all() {
  const std::lock_guard lock(mutex_);
  for (EventQueue* queue : queues_) queue->finish_quietly(&EventQueue::flush);
}

void OpenQueues::lock_all() {
  shared_mutex_.lock();
  mutex_.lock();
  for (EventQueue* queue : queues_) queue->mutex_.lock();
}

void OpenQueues::unlock_all() {
  for (EventQueue* queue : queues_) queue->mutex_.unlock();
  mutex_.unlock();
  shared_mutex_.unlock();
}

}  // namespace tfkeep
