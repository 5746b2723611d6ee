#pragma once

#include <vector>

#include "base/threads/gate.h"

namespace tfkeep::events {

class EventQueue;

/// Lets a fork happen only between the calls of every EventQueue, and restarts them in the child.
class OpenQueues {
 public:
  static OpenQueues& get();

  void add(EventQueue* queue);
  void remove(EventQueue* queue);

  /// For writers' other shared state. No fork leaves it shut.
  static Gate& fork_safe_gate() { return get().shared_gate_; }

 private:
  OpenQueues();
  void enter_all();
  void leave_all();

  Gate shared_gate_{"the summary writer"};
  Gate list_gate_{"the list of summary writers"};
  std::vector<EventQueue*> queues_;
  std::vector<Gate*> entered_;
};

}  // namespace tfkeep::events
