#pragma once

#include <vector>

#include "base/threads/gate.h"

namespace tfkeep {

class EventQueue;

/// Lets a fork happen only between the calls of every EventQueue, and restarts them in the child.
class OpenQueues {
 public:
  static OpenQueues& get();

  void add(EventQueue* queue);
  void remove(EventQueue* queue);

  /// For writers' other shared state. No fork leaves it shut.
  static base::Gate& fork_safe_gate() { return get().shared_gate_; }

 private:
  OpenQueues();
  void enter_all();
  void leave_all();

  base::Gate shared_gate_{"the summary writer"};
  base::Gate list_gate_{"the list of summary writers"};
  std::vector<EventQueue*> queues_;
  std::vector<base::Gate*> entered_;
};

}  // namespace tfkeep
