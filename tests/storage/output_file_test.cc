#include "storage/output_file.h"

#include <gmock/gmock.h>
#include <tfkeep/runtime.h>

#include "storage/output_folder.h"
#include "tests/support/faulty_files.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace storage;
using testing::AnyOf;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(OutputFile, HoldsEveryByteWhateverTheSizesOfTheAppends) {
  const std::string content = random_bytes((9 << 20) + 123, 1);
  for (const std::size_t piece : {std::size_t{4097}, std::size_t{4} << 20, content.size()}) {
    const TempFolder folder;
    OutputFile file(folder / "new/deep/out", Existing::Refuse);
    for (std::size_t at = 0; at < content.size(); at += piece) {
      file.append(std::string_view(content).substr(at, piece));
    }
    EXPECT_FALSE(is_file(file.target()));
    file.commit();
    EXPECT_TRUE(contents_of(file.target()) == content);
    EXPECT_EQ(file.size(), content.size());
  }
}

TEST(OutputFile, SyncsTheContentBeforeTheNameAndTheNameBeforeReturning) {
  const TempFolder folder;
  std::vector<std::string_view> calls;
  const FaultyFiles files([&](const FileCall& call) {
    const bool is_upkeep = call.name == "status" || call.name == "list";
    if (!is_upkeep) calls.push_back(call.name);
  });
  write_file(folder / "out", "abc", Existing::Refuse);
  EXPECT_THAT(calls, ElementsAre("create", "write", "sync", "rename", "close", "sync_folder"));
}

TEST(OutputFile, AnyFailedCallLeavesTheOldFileOrTheNewAndNoLitter) {
  const TempFolder folder;
  const std::string content = random_bytes(9 << 20, 2);
  const auto replace = [&] { write_file(folder / "out", content, Existing::Replace); };
  int failing = 0;
  for (put_file(folder / "out", "old"); run_with_failing_call(failing, replace); ++failing) {
    EXPECT_THAT(contents_of(folder / "out"), AnyOf("old", content));
    // What failed may have been the clearing up after the rename.
    if (contents_of(folder / "out") != "old") clear_killed_writes(folder.path());
    EXPECT_THAT(folder.names(), ElementsAre("out"));
    put_file(folder / "out", "old");
  }
  EXPECT_GE(failing, 8);
}

TEST(OutputFile, AFailedWriteNamesTheTargetAndCannotBeCommittedOver) {
  const TempFolder folder;
  bool failed = false;
  const FaultyFiles files([&](const FileCall& call) {
    if (call.name == "write" && !std::exchange(failed, true)) fail_call(call);
  });
  OutputFile file(folder / "out", Existing::Refuse);
  file.append("abc");
  EXPECT_EQ(error_from([&] { file.commit(); }).path(), folder / "out");
  EXPECT_EQ(error_from([&] { file.commit(); }).code(), ErrorCode::Io);
}

TEST(OutputFile, RefusesAFileThatAppearsWhileItWrites) {
  const TempFolder folder;
  OutputFile file(folder / "out", Existing::Refuse);
  put_file(folder / "out", "theirs");
  EXPECT_EQ(error_from([&] { file.commit(); }).code(), ErrorCode::AlreadyExists);
  EXPECT_EQ(contents_of(folder / "out"), "theirs");
}

TEST(OutputFile, KeepsAPrivateFilePrivate) {
  using std::filesystem::perms;
  const TempFolder folder;
  put_file(folder / "out", "old");
  permissions(folder / "out", perms::owner_read | perms::owner_write);
  write_file(folder / "out", "new", Existing::Replace);
  EXPECT_EQ(status(folder / "out").permissions(), perms::owner_read | perms::owner_write);
}

TEST(OutputFolder, AnInterruptBeforeTheLastRenameLeavesNothing) {
  const TempFolder folder;
  const FaultyFiles files([](const FileCall& call) {
    if (call.name == "rename") request_interrupt();
  });
  const Error error = error_from([&] {
    OutputFolder output(folder / "out", false, "kind",
                        [](std::string_view name) { return name.starts_with("events"); });
    output.add("run/events.out.tfevents.1", "abc");
    output.commit();
  });
  clear_interrupt();
  EXPECT_EQ(error.code(), ErrorCode::Interrupted);
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST(OutputFile, AnInterruptLeavesNothing) {
  const TempFolder folder;
  request_interrupt();
  const Error error = error_from([&] { write_file(folder / "out", "abc", Existing::Refuse); });
  clear_interrupt();
  EXPECT_EQ(error.code(), ErrorCode::Interrupted);
  EXPECT_THAT(folder.names(), IsEmpty());
}

}  // namespace
}  // namespace tfkeep::test
