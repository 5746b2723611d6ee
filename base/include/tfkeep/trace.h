#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

/// What ran between trace_on() and trace_stop(). <tfkeep/trace_export.h> writes it out.
struct Trace {
  struct Span {
    std::uint32_t name;     ///< An index into `names`.
    std::uint32_t depth;    ///< How many spans of its thread enclose it.
    std::int64_t start_ns;  ///< Since the trace began.
    std::int64_t duration_ns;
  };
  struct Thread {
    std::int64_t id = 0;
    std::string name;
    std::vector<Span> spans;  ///< In the order that they began.
  };

  std::int64_t start_unix_ns = 0;
  std::int64_t duration_ns = 0;
  std::vector<std::string> names;
  std::vector<Thread> threads;
};

/// Starts the one trace of the process, which holds 24 bytes a span until it ends. Returns false,
/// and changes nothing, if it is on already. Any thread may call these functions.
bool trace_on();

/// Discards the trace, if it is on.
void trace_off();

/// Ends the trace and returns it; spans that are still open end here. Throws InvalidArgument if no
/// trace is on.
Trace trace_stop();

namespace detail {
/// The serial number of the trace that is on, or 0.
extern std::atomic<std::uint64_t> current_trace;
struct SpanRecord;
}  // namespace detail

inline bool trace_is_on() noexcept {
  return detail::current_trace.load(std::memory_order_relaxed) != 0;
}

/// Times its own scope while a trace is on, and costs one load otherwise. Spans nest, on any
/// thread; each must end on the thread where it began. The name is copied.
///
///     const tfkeep::TraceSpan span("forward");
class TraceSpan {
 public:
  explicit TraceSpan(std::string_view name) {
    if (trace_is_on()) [[unlikely]] {
      begin(name);
    }
  }
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;
  ~TraceSpan() {
    if (record_ != nullptr) [[unlikely]] {
      end();
    }
  }

 private:
  void begin(std::string_view name);
  void end() noexcept;

  detail::SpanRecord* record_ = nullptr;
  std::uint64_t log_ = 0;
};

}  // namespace tfkeep
