#pragma once

#include <tfkeep/summary_writer.h>

#include <map>

#include "events/write/event_queue.h"
#include "events/write/summary_context.h"

namespace tfkeep {

struct SummaryWriter::State {
  State(const Path& run_folder, SummaryWriterOptions writer_options);

  /// Queues an Event whose content is `content`, in the field `number`.
  void add_event(const events::Stamp& stamp, events::field::Number number,
                 std::string_view content);
  void add_tensor(const events::Stamp& stamp, std::string_view tag, const Tensor& tensor,
                  std::string_view plugin, std::string content = {});

  /// The queue of a run below this one.
  events::EventQueue& queue_of(const std::string& run);
  /// Calls `finish` on every queue, and then throws the first failure.
  void finish_all(void (events::EventQueue::*finish)());

  const Path folder;  // Absolute, in case the program changes its directory.
  const SummaryWriterOptions options;
  events::EventQueue queue;

  // fork_safe_gate() guards these.
  std::map<std::string, events::EventQueue> runs_below;
  std::optional<std::string> hparams;  // Encoded, so that NaN equals NaN.
};

}  // namespace tfkeep
