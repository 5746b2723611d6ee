#pragma once

#include <tfkeep/summary_writer.h>
#include <tfkeep/trace.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace tfkeep {

struct TraceFiles {
  std::filesystem::path xspace;        ///< For TensorBoard's Profile dashboard.
  std::filesystem::path chrome_trace;  ///< For Perfetto or chrome://tracing.
};

/// Ends the trace that trace_on() began. Logs the graph of what ran under the tag `name`, and
/// writes the spans to a new folder in the writer's `plugins/profile`. Throws InvalidArgument if no
/// trace is on, or if there is no step; in that case the trace stays on. No RecordIf applies.
TraceFiles trace_export(SummaryWriter& writer, std::string_view name, const Moment& at = {});

/// A node for each distinct nesting of spans, with its calls and its time, and an edge from what
/// ran just before its first call.
Graph graph_of(const Trace& trace);

/// The bytes of an XSpace message.
std::string xspace_of(const Trace& trace);

/// Writes any XSpace, TensorFlow's included, as Chrome trace JSON. Throws Corrupt if it is none.
void write_chrome_trace(std::string_view xspace, const std::filesystem::path& path,
                        bool replace = false);

}  // namespace tfkeep
