// Every stateful object against every interruption: a call completes or throws.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <sstream>
#include <thread>

#include "tests/state/subjects.h"
#include "tests/support/faulty_files.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

namespace fs = std::filesystem;

class Interruption : public testing::TestWithParam<SubjectRow> {
 protected:
  void SetUp() override { fs::current_path(folder_.path()); }
  void TearDown() override { fs::current_path(first_folder_); }

  /// Tokens go through a file, which children and signal handlers can write to as well.
  void report(const char* file, Token token) const {
    const std::string line = std::to_string(token) + "\n";
    const int descriptor = open((folder_ / file).c_str(), O_WRONLY | O_APPEND | O_CREAT, 0600);
    EXPECT_EQ(write(descriptor, line.data(), line.size()), line.size());
    close(descriptor);
  }
  [[nodiscard]] Tokens reported(const char* file) const {
    std::istringstream lines(exists(folder_ / file) ? contents_of(folder_ / file) : "");
    return {std::istream_iterator<Token>(lines), {}};
  }

  void use(int calls, const char* file = "tokens") {
    for (int call = 0; call < calls; ++call) {
      if (const auto token = subject_->use()) report(file, *token);
    }
  }
  /// Returns false if the object refuses to be used like this.
  bool use_unless_refused(int calls, const char* file = "tokens") {
    try {
      use(calls, file);
      return true;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::InvalidArgument) << error.what();
      return false;
    }
  }
  void end() {
    Tokens last;
    subject_->end(last);
    for (const Token token : last) report("tokens", token);
  }
  void end_and_check() {
    end();
    fs::current_path(folder_.path());
    subject_->check(reported("tokens"), reported("childrens"));
    EXPECT_THAT(folder_.names(), Not(Contains(testing::HasSubstr(".tfkeep-"))));
  }

  const int calls_ = GetParam().calls;
  const fs::path first_folder_ = fs::current_path();
  const TempFolder folder_;
  std::unique_ptr<Subject> subject_;
};

TEST_P(Interruption, ASignalHandlerThatCallsIn) {
  static std::function<void()> handle;
  static std::atomic<int> countdown;
  countdown = -1;
  // The signal comes at one of the file calls, each in turn, on whatever thread makes it.
  const FaultyFiles files(
      [caller = pthread_self()](const FileCall&) {
        if (--countdown == 0) pthread_kill(caller, SIGUSR1);
      },
      FaultyFiles::Hooks::AtOnce);
  subject_ = GetParam().make();
  int refusals = 0;
  handle = [&] { refusals += use_unless_refused(1) ? 0 : 1; };
  signal(SIGUSR1, [](int) { handle(); });
  sigset_t handled;
  sigemptyset(&handled);
  sigaddset(&handled, SIGUSR1);

  for (int call = 0; call < calls_; ++call) {
    // Only inside the call, since this test's own code is not safe to interrupt.
    countdown = 1 + (GetParam().serves_handlers ? call * 7 : 0);
    pthread_sigmask(SIG_UNBLOCK, &handled, nullptr);
    const auto token = subject_->use();
    pthread_sigmask(SIG_BLOCK, &handled, nullptr);
    countdown = -1;
    if (token) report("tokens", *token);
  }
  pthread_sigmask(SIG_UNBLOCK, &handled, nullptr);
  signal(SIGUSR1, SIG_IGN);
  EXPECT_TRUE(refusals == 0 || !GetParam().serves_handlers);
  end_and_check();
  subject_.reset();
}

TEST_P(Interruption, OtherThreads) {
  subject_ = GetParam().make();
  {
    const std::jthread one([&] { use(calls_); });
    const std::jthread another([&] { use(calls_); });
    use(calls_);
  }
  end_and_check();
}

TEST_P(Interruption, AForkBetweenCalls) {
  subject_ = GetParam().make();
  use(calls_);
  EXPECT_EQ(0, in_child([&] { use_unless_refused(2, "childrens"); }));
  EXPECT_EQ(0, in_child([&] {
              use_unless_refused(2, "childrens");
              subject_.reset();
              std::exit(HasFailure() ? 1 : 0);
            }));
  use(calls_);
  end_and_check();
}

TEST_P(Interruption, AForkDuringAnotherThreadsCall) {
  subject_ = GetParam().make();
  use(1);
  {
    const std::jthread busy([&] { use(calls_); });
    for (int child = 0; child < 3; ++child)
      EXPECT_EQ(0, in_child([&] { use_unless_refused(2, "childrens"); }));
  }
  end_and_check();
}

TEST_P(Interruption, AChangeOfWorkingFolder) {
  subject_ = GetParam().make();
  use(1);
  fs::create_directory("elsewhere");
  fs::current_path("elsewhere");
  use(calls_);
  end_and_check();
  EXPECT_TRUE(fs::is_empty("elsewhere"));
}

TEST_P(Interruption, AnExitThatDestroysNothing) {
  EXPECT_EQ(0, in_child([&] {
              subject_ = GetParam().make();
              use(calls_);
              std::exit(HasFailure() ? 1 : 0);
            }));
  GetParam().check_after_exit(reported("tokens"));
  EXPECT_THAT(folder_.names(), Not(Contains(testing::HasSubstr(".tfkeep-"))));
}

TEST_P(Interruption, UseAfterTheEnd) {
  subject_ = GetParam().make();
  use(2);
  end();
  end();
  use_unless_refused(2);
  end_and_check();
}

INSTANTIATE_TEST_SUITE_P(Every, Interruption, testing::ValuesIn(subject_rows()),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace tfkeep::test
