#pragma once

#include <tfkeep/summary_writer.h>

#include <map>
#include <vector>

#include "events/write/event_queue.h"
#include "events/write/open_queues.h"
#include "events/write/summary_context.h"

namespace tfkeep {

struct SummaryWriter::State {
  State(const std::filesystem::path& run_folder, SummaryWriterOptions writer_options);

  /// Queues an Event whose content is `content`, in the field `number`.
  void add_event(const Stamp& stamp, field::Number number, std::string_view content);
  void add_tensor(const Stamp& stamp, std::string_view tag, const Tensor& tensor,
                  std::string_view plugin, std::string content = {});

  /// The queue of a run below this one.
  EventQueue& queue_of(const std::string& run);
  /// Calls `finish` on every queue, and then throws the first failure.
  void finish_all(void (EventQueue::*finish)());

  const std::filesystem::path folder;  // Absolute, in case the program changes its directory.
  const SummaryWriterOptions options;
  EventQueue queue;

  // OpenQueues::fork_safe_gate() guards these.
  std::map<std::string, EventQueue> runs_below;
  std::optional<std::string> hparams;  // Encoded, so that NaN equals NaN.
};

/// Throws InvalidArgument, as "TAG: CAUSE".
[[noreturn]] void refuse_summary(std::string_view tag, const std::string& cause);

/// `tensor` in `dtype`. Refuses strings and complex numbers.
Tensor real_numbers_as(DType dtype, const Tensor& tensor, std::string_view tag);

}  // namespace tfkeep
