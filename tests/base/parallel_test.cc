#include "base/threads/parallel.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <tfkeep/runtime.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <numeric>
#include <thread>

#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

TEST(ParallelFor, RunsEachIndexOnceEvenWhenNested) {
  std::vector<std::atomic<int>> visits(400);
  parallel_for(20, 4, [&](std::size_t outer, std::size_t) {
    parallel_for(20, 4, [&](std::size_t inner, std::size_t) { ++visits[outer * 20 + inner]; });
  });
  for (const auto& count : visits) EXPECT_EQ(count, 1);
}

TEST(ParallelFor, ThrowsTheErrorOfTheLowestIndex) {
  for (int repeat = 0; repeat < 200; ++repeat) {
    const Error error = error_from([] {
      parallel_for(100, 4, [](std::size_t index, std::size_t) {
        if (index >= 37) throw Error(ErrorCode::Corrupt, Location{.offset = index}, "bad");
      });
    });
    ASSERT_EQ(error.offset(), 37);
  }
}

TEST(ParallelFor, HasThreadsAgainAfterAFork) {
  const auto meet = [] {
    std::latch both(2);
    parallel_for(2, 2, [&](std::size_t, std::size_t) { both.arrive_and_wait(); });
  };
  meet();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    meet();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Pipeline, ConsumesInOrderUpToAFailure) {
  for (const std::size_t threads : {1, 2, 7}) {
    const ScopedThreadCount scope(threads);
    int next = 0;
    std::vector<int> consumed;
    const Error error = error_from([&] {
      pipeline<int>([&](int& slot) { return (slot = next++) < 1000; },
                    [](int& slot) {
                      if (slot >= 600) throw Error(ErrorCode::Corrupt, std::to_string(slot));
                    },
                    [&](int& slot) { consumed.push_back(slot); });
    });
    std::vector<int> expected(600);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(consumed, expected);
    EXPECT_EQ(error.cause(), "600");
  }
}

TEST(InterruptScope, StopsItsOwnThreadOnlyAndOnlyWhileItLives) {
  const std::atomic<bool> pressed{true};
  {
    const InterruptScope scope(pressed);
    EXPECT_THROW(throw_if_interrupted(), Error);
    std::thread([] { EXPECT_NO_THROW(throw_if_interrupted()); }).join();
  }
  EXPECT_NO_THROW(throw_if_interrupted());
}

}  // namespace
}  // namespace tfkeep::test
