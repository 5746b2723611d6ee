#include "events/write/open_queues.h"

#include <pthread.h>

#include <utility>

#include "events/write/event_queue.h"

namespace tfkeep::events {

OpenQueues& OpenQueues::get() {
  // Never destroyed, so that writers with static lifetime can still close.
  static auto* const queues = new OpenQueues;
  return *queues;
}

OpenQueues::OpenQueues() {
  pthread_atfork([] { get().enter_all(); }, [] { get().leave_all(); },
                 [] {
                   for (EventQueue* queue : get().queues_) queue->restart_in_child();
                   get().leave_all();
                 });
}

void OpenQueues::add(EventQueue* queue) {
  const Turn turn(list_gate_);
  queues_.push_back(queue);
}

void OpenQueues::remove(EventQueue* queue) {
  const Turn turn(list_gate_);
  std::erase(queues_, queue);
}

void OpenQueues::enter_all() {
  std::vector<Gate*> entered;
  const auto enter = [&](Gate& gate) {
    if (gate.enter() == Gate::Entry::Taken) entered.push_back(&gate);
  };
  enter(shared_gate_);
  enter(list_gate_);
  for (EventQueue* queue : queues_) enter(queue->gate_);
  entered_ = std::move(entered);
}

void OpenQueues::leave_all() {
  for (Gate* gate : std::exchange(entered_, {})) gate->leave();
}

}  // namespace tfkeep::events
