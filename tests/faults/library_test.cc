// What only a C++ program can do with the writers; the command's sweep covers the rest.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <tfkeep/bundle_writer.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/dataset.h>
#include <tfkeep/record_reader.h>
#include <tfkeep/record_writer.h>
#include <tfkeep/runtime.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <map>

#include "storage/store.h"
#include "tests/support/faulty_files.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace storage;
using testing::AnyOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Path = std::filesystem::path;
using Files = std::map<std::string, std::string>;

Files files_in(const TempFolder& folder) {
  Files files;
  for (const std::string& name : folder.names())
    files[name] = is_file(folder / name) ? contents_of(folder / name) : "";
  return files;
}

/// Runs `action` in a child that is killed at the first call that `is_fatal`; false if none was.
bool is_killed(const std::function<bool(const FileCall&)>& is_fatal,
               const std::function<void()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    const FaultyFiles files([&](const FileCall& call) {
      if (is_fatal(call)) raise(SIGKILL);
    });
    action();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(status == 0 || WTERMSIG(status) == SIGKILL);
  return status != 0;
}

TEST(RecordWriter, NeverCommitsHalfARecord) {
  const TempFolder folder;
  RecordWriter writer(folder / "new/out");
  writer.write("first");
  request_interrupt();
  const Error error = error_from([&] { writer.write(std::string(9 << 20, 'x')); });
  clear_interrupt();
  EXPECT_EQ(error.code(), ErrorCode::Interrupted);
  EXPECT_EQ(error_from([&] { writer.close(); }).code(), ErrorCode::Interrupted);
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST(RecordReader, ReportsAFileThatIsCutBetweenTwoRecordsWhileItReads) {
  const TempFolder folder;
  RecordWriter writer(folder / "data");
  for (int record = 0; record < 1000; ++record) writer.write(std::string(1008, 'x'));
  writer.close();
  RecordReader reader(folder / "data");
  ASSERT_TRUE(reader.next());
  resize_file(folder / "data", std::size_t{900} * 1024);
  const auto read_on = [&] {
    while (reader.next()) {
    }
  };
  EXPECT_THAT(error_from(read_on).what(), HasSubstr("shrank"));
}

class PublishShards : public testing::Test {
 protected:
  void prepare(const TempFolder& folder) {
    for (const auto& [name, content] : old) put_file(folder / name, content);
    for (const char* name : {"a", "b"}) put_file(staging / name, name);
  }
  void publish(const TempFolder& folder) {
    publish_shards({staging / "a", staging / "b"}, folder.path(), "part", "",
                   {folder / "part-00000-of-00002", folder / "part-00001-of-00002"});
  }

  const Files old{{"part-00000-of-00002", "old"}, {"part-00001-of-00002", "older"}};
  const Files fresh{{"part-00000-of-00002", "a"}, {"part-00001-of-00002", "b"}};
  TempFolder staging;
};

TEST_F(PublishShards, AFailedCallLeavesTheOldSetOrTheNew) {
  for (int failing = 0;; ++failing) {
    const TempFolder folder;
    prepare(folder);
    if (!run_with_failing_call(failing, [&] { publish(folder); })) {
      EXPECT_EQ(files_in(folder), fresh);
      break;
    }
    if (files_in(folder) == old) continue;
    clear_killed_writes(folder.path());
    ASSERT_EQ(files_in(folder), fresh) << failing;
  }
}

TEST_F(PublishShards, AKillIsSettledEvenIfTheSettlingIsKilledToo) {
  const auto at_change = [](int fatal) {
    return [fatal, calls = 0](const FileCall& call) mutable {
      return (call.name == "rename" || call.name == "remove") && calls++ == fatal;
    };
  };
  bool was_killed = true;
  for (int fatal = 0; was_killed; ++fatal) {
    const TempFolder folder;
    prepare(folder);
    was_killed = is_killed(at_change(fatal), [&] { publish(folder); });
    for (int again = 0; is_killed(at_change(again), [&] { clear_killed_writes(folder.path()); });)
      ++again;
    ASSERT_THAT(files_in(folder), AnyOf(was_killed ? old : fresh, fresh)) << fatal;
  }
}

void save_as(std::size_t worker, const Path& prefix, double timeout = 300) {
  const auto row = static_cast<std::int64_t>(worker);
  const Variable part({2}, {{{row}, Tensor::zeros(DType::Float32, {1})}});
  save_together(prefix, {{"w", part}}, {worker, 2, std::chrono::duration<double>(timeout)});
}

TEST(SaveTogether, AChiefThatGivesUpLeavesNothing) {
  const TempFolder folder;
  EXPECT_THAT(error_from([&] { save_as(0, folder / "c", 0); }).what(), HasSubstr("worker 1"));
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST(SaveTogether, AWorkerDoesNotTakeAChiefsFailureForSuccess) {
  const TempFolder folder;
  const FaultyFiles files([&](const FileCall& call) {
    if (call.name == "rename" && call.to == folder / "c.index") fail_call(call);
  });
  auto chief = std::async(std::launch::async, [&] { save_as(0, folder / "c", 2); });
  EXPECT_THAT(error_from([&] { save_as(1, folder / "c", 2); }).what(), HasSubstr("given up"));
  EXPECT_THROW(chief.get(), Error);
}

TEST(SaveTogether, TheNextSaveClearsTheWorkOfAKilledChief) {
  const TempFolder folder;
  const auto is_waiting = [](const FileCall& call) {
    return call.path.native().ends_with("-1.index");
  };
  ASSERT_TRUE(is_killed(is_waiting, [&] { save_as(0, folder / "c-1"); }));
  ASSERT_TRUE(is_folder(folder / "c-1_temp"));
  auto chief = std::async(std::launch::async, [&] { save_as(0, folder / "c-2"); });
  save_as(1, folder / "c-2");
  chief.get();
  EXPECT_THAT(folder.names(),
              ElementsAre("c-2.data-00000-of-00002", "c-2.data-00001-of-00002", "c-2.index"));
}

}  // namespace
}  // namespace tfkeep::test
