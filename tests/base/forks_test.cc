#include "base/threads/forks.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

TEST(PostponedForks, KeepAChildFromFindingAnotherThreadsCallHalfDone) {
  std::atomic<bool> has_begun{false};
  std::atomic<bool> has_ended{false};
  const std::jthread other([&] {
    const PostponedForks postponed;
    has_begun = true;
    has_begun.notify_one();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    has_ended = true;
  });
  has_begun.wait(false);
  EXPECT_EQ(0, in_child([&] {
              const PostponedForks in_the_child_too;
              EXPECT_TRUE(has_ended);
            }));
}

}  // namespace
}  // namespace tfkeep::test
