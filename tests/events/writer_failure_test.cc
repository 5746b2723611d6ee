// What a writer does when its disk is slow or fails, and when its process forks, exits or dies.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tests/events/support.h"
#include "tests/support/faulty_files.h"

namespace tfkeep::test {
namespace {

using namespace std::chrono_literals;

TEST(WriterFailure, ANewWritersFileIsAlreadyALog) {
  const TempFolder folder;
  const SummaryWriter writer(folder.path());
  EXPECT_THAT(contents_of(folder / folder.names().at(0)), testing::HasSubstr("brain.Event:2"));
}

TEST(WriterFailure, ASlowDiskStopsCallsOnlyOnceTheQueueIsFull) {
  const TempFolder folder;
  std::atomic<bool> stalled{false};
  const FaultyFiles files([&](const FileCall& call) {
    if (call.name == "write") stalled.wait(true);
  });
  SummaryWriter writer(folder.path(), {.queue_bytes = 40'000});
  stalled = true;
  log_steps(writer, "x", 0, 100);

  std::atomic<int> logged{100};
  std::jthread caller([&] {
    for (; logged < 5000; ++logged) writer.add_scalar("x", 0, logged.load());
  });
  std::this_thread::sleep_for(100ms);
  EXPECT_LE(logged, 40'000 / 39);  // No such event takes under 39 bytes.
  stalled = false;
  stalled.notify_all();
  caller.join();
  writer.close();
  EXPECT_EQ(steps_in(folder.path(), "x"), steps_below(5000));
}

TEST(WriterFailure, EveryFailedFileCallReachesTheCaller) {
  for (int failing = 0;; ++failing) {
    const TempFolder folder;
    bool finished = false;
    const bool failed = run_with_failing_call(failing, [&] {
      SummaryWriter writer(folder / "run");
      writer.add_scalars("x", {{"a", 1}}, 0);
      writer.close();
      finished = true;
    });
    ASSERT_NE(finished, failed) << "call " << failing;
    if (!failed) break;
  }
}

TEST(WriterProcess, AFileSizeLimitIsReportedAgainAndAgainAndKeepsWhatWasWritten) {
  const TempFolder folder;
  EXPECT_EQ(0, in_child([&] {
              const rlimit limit{20'000, 20'000};
              setrlimit(RLIMIT_FSIZE, &limit);
              SummaryWriter writer(folder.path(), {.queue_bytes = 4000});
              EXPECT_THAT(error_from([&] { log_steps(writer, "x", 0, 1000); }).what(),
                          testing::HasSubstr("File too large"));
              EXPECT_EQ(error_from([&] { writer.add_scalar("x", 0, 0); }).code(), ErrorCode::Io);
              EXPECT_EQ(error_from([&] { writer.flush(); }).code(), ErrorCode::Io);
              EXPECT_EQ(error_from([&] { writer.close(); }).code(), ErrorCode::Io);
              EXPECT_EQ(error_from([&] { writer.close(); }).code(), ErrorCode::Io);
            }));
  const std::vector<std::int64_t> steps = steps_in(folder.path(), "x");
  EXPECT_GT(steps.size(), 450);
  EXPECT_EQ(steps, steps_below(steps.size()));
}

TEST(WriterProcess, AFailureThatNoCallCouldThrowFailsTheProgram) {
  const TempFolder folder;
  testing::internal::CaptureStderr();
  const int status = in_child([&] {
    const FaultyFiles files([](const FileCall& call) {
      if (call.name == "sync") fail_call(call);
    });
    SummaryWriter(folder.path()).add_scalar("x", 0, 0);
    std::exit(0);
  });
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("events were lost"));
  EXPECT_EQ(WEXITSTATUS(status), 1);
}

TEST(WriterProcess, AHandlerMayExitInTheMiddleOfACall) {
  for (const int microseconds : {500, 1300, 2900, 7000}) {
    const TempFolder folder;
    EXPECT_EQ(0, in_child([&] {
                static SummaryWriter writer(folder.path());
                writer.add_scalar("x", 0, 0);
                signal(SIGALRM, [](int) { std::exit(0); });
                ualarm(microseconds, 0);
                log_steps(writer, "x", 1, 1 << 30);
              }));
    const std::vector<std::int64_t> steps = steps_in(folder.path(), "x");
    EXPECT_EQ(steps, steps_below(steps.size()));
  }
}

TEST(WriterProcess, AnExitWithoutCloseLosesNothing) {
  const TempFolder folder;
  in_child([&] {
    static SummaryWriter* writer = nullptr;
    std::atexit([] { log_steps(*writer, "x", 400, 500); });
    writer = new SummaryWriter(folder.path());
    log_steps(*writer, "x", 0, 400);
    std::exit(0);
  });
  EXPECT_EQ(steps_in(folder.path(), "x"), steps_below(500));
}

TEST(WriterProcess, EventsReachTheFileUnaskedAndSurviveAKill) {
  const TempFolder folder;
  const int status = in_child([&] {
    SummaryWriter writer(folder.path());
    log_steps(writer, "x", 0, 25);
    writer.flush();
    log_steps(writer, "x", 25, 50);
    std::this_thread::sleep_for(1s);
    raise(SIGKILL);
  });
  EXPECT_TRUE(WIFSIGNALED(status));
  EXPECT_EQ(steps_in(folder.path(), "x"), steps_below(50));
}

TEST(WriterProcess, ForkedChildrenLogToFilesOfTheirOwn) {
  const TempFolder folder;
  SummaryWriter writer(folder.path(), {.resume_step = 0});
  std::jthread busy([&] { log_steps(writer, "parent", 0, 200'000); });
  writer.add_scalar("queued", 0, 0);
  EXPECT_EQ(0, in_child([&] { log_steps(writer, "first", 0, 100); }));
  EXPECT_EQ(0, in_child([&] {
              log_steps(writer, "second", 0, 100);
              writer.close();
            }));
  EXPECT_EQ(0, in_child([&] { writer.close(); }));
  for (const int step : {0, 1}) {
    EXPECT_EQ(0, in_child([&] { writer.add_scalars("group", {{"a", 0}}, step); }));
  }
  busy.join();
  writer.close();

  EXPECT_EQ(EventLog(folder.path()).run(".").files.size(), 3);
  EXPECT_EQ(steps_in(folder / "group_a", "group"), steps_below(2));
  EXPECT_EQ(steps_in(folder.path(), "queued"), steps_below(1));
  EXPECT_EQ(steps_in(folder.path(), "parent"), steps_below(200'000));
  EXPECT_EQ(steps_in(folder.path(), "first"), steps_below(100));
  EXPECT_EQ(steps_in(folder.path(), "second"), steps_below(100));
}

}  // namespace
}  // namespace tfkeep::test
