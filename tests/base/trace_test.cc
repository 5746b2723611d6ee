#include <gmock/gmock.h>
#include <tfkeep/trace.h>

#include <optional>
#include <thread>

#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> outline(const Trace& trace, std::size_t thread) {
  std::vector<std::string> lines;
  for (const auto& span : trace.threads.at(thread).spans) {
    lines.push_back(std::string(span.depth, '>') + trace.names.at(span.name));
  }
  return lines;
}

TEST(Trace, NestsAndTimesTheSpansOfEachThread) {
  const TraceSpan before("began before the trace");
  ASSERT_TRUE(trace_on());
  {
    const TraceSpan step("step");
    EXPECT_FALSE(trace_on());
    std::thread([] { const TraceSpan span(std::string("load")); }).join();
    const TraceSpan sleep("sleep");
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  const TraceSpan open("still open");
  const Trace trace = trace_stop();

  EXPECT_THAT(outline(trace, 0), ElementsAre("step", ">sleep", "still open"));
  EXPECT_THAT(outline(trace, 1), ElementsAre("load"));
  const auto& spans = trace.threads[0].spans;
  EXPECT_GE(spans[1].duration_ns, 15'000'000);
  EXPECT_LE(spans[1].start_ns + spans[1].duration_ns, spans[0].start_ns + spans[0].duration_ns);
  EXPECT_NEAR(spans[2].start_ns + spans[2].duration_ns, trace.duration_ns, 1);
  EXPECT_EQ(error_from([] { trace_stop(); }).code(), ErrorCode::InvalidArgument);
}

TEST(Trace, KeepsNothingOfADiscardedTrace) {
  trace_on();
  std::optional<TraceSpan> old("old");
  trace_off();
  trace_on();
  for (int i = 0; i < 100'000; ++i) const TraceSpan span(std::to_string(i % 1000));
  old.reset();
  const Trace trace = trace_stop();
  ASSERT_EQ(trace.threads.at(0).spans.size(), 100'000);
  EXPECT_EQ(trace.names.size(), 1000);
  EXPECT_EQ(outline(trace, 0)[98'765], "765");
}

TEST(Trace, MayStopWhileOtherThreadsRecord) {
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) const TraceSpan span("spin");
  });
  for (std::size_t seen = 0; seen < 1000;) {
    trace_on();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    const Trace trace = trace_stop();
    if (trace.threads.empty()) continue;
    ASSERT_THAT(outline(trace, 0), testing::Each("spin"));
    seen += trace.threads[0].spans.size();
  }
}

}  // namespace
}  // namespace tfkeep::test
