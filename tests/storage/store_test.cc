// What every store must do. The tests in tests/buckets run this on servers too.

#include <gmock/gmock.h>

#include <atomic>
#include <future>

#include "storage/indexed_shards.h"
#include "storage/output_folder.h"
#include "tests/support/memory_service.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace storage;
using testing::AnyOf;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using Path = std::filesystem::path;
using Files = std::map<std::string, std::string>;
using Form = Destination::Form;

class EveryStore : public testing::TestWithParam<std::string> {
 protected:
  EveryStore() {
    MemoryService::get();
    write_file(root / "other", "", Existing::Refuse);
  }
  ~EveryStore() override { store().discard_folder(root, Store::Contents::Remove); }

  [[nodiscard]] Store& store() const { return store_of(root); }
  void put(const Path& name, std::string_view content) const {
    write_file(folder / name, content, Existing::Replace);
  }
  [[nodiscard]] std::string get(const Path& name) const {
    return read_file(folder / name, UINT32_MAX);
  }

  /// All that lies below the folder.
  [[nodiscard]] Files files(const Path& inner = {}) const {
    Files found;
    if (!is_folder(folder / inner)) return found;
    for (const std::string& name : names_in(folder / inner)) {
      if (is_file(folder / inner / name)) found[inner / name] = get(inner / name);
      found.merge(files(inner / name));
    }
    return found;
  }

  /// Calls `action` on four threads at once, with each one's number.
  static void race(const std::function<void(int)>& action) {
    std::vector<std::future<void>> threads(4);
    for (int thread = 0; thread < 4; ++thread)
      threads[thread] = std::async(std::launch::async, action, thread);
    for (auto& thread : threads) thread.get();
  }

  const TempFolder scratch;
  const Path root = GetParam() == "local" ? scratch.path() : Path(GetParam());
  const Path folder = root / "a b+%é";
};

TEST_P(EveryStore, TellsFilesFoldersAndNothingApart) {
  put("deep/file", "abc");
  EXPECT_EQ(status_of(folder / "deep/file").kind, FileKind::Regular);
  EXPECT_EQ(status_of(folder / "deep/file").size, 3);
  EXPECT_EQ(status_of(folder / "deep/").kind, FileKind::Folder);
  EXPECT_EQ(status_of(folder / "dee").kind, FileKind::Missing);
  EXPECT_EQ(status_of(folder / "deep/file/below").kind, FileKind::Missing);
  EXPECT_EQ(error_from([&] { open_file(folder / "dee"); }).code(), ErrorCode::NotFound);
  EXPECT_EQ(error_from([&] { names_in(folder / "dee"); }).code(), ErrorCode::NotFound);
}

TEST_P(EveryStore, ListsOneLevelInByteOrder) {
  for (const char* name : {"b", "a/x", "a/y", "a.b", "B", ".hidden"}) put(name, "");
  EXPECT_THAT(names_in(folder), ElementsAre(".hidden", "B", "a", "a.b", "b"));
}

TEST_P(EveryStore, KnowsAFileByAnySpelling) {
  put("a/x", "same");
  put("a/y", "same");
  EXPECT_EQ(status_of(folder / "a/x").id, status_of(folder / "a/../a/./x").id);
  EXPECT_NE(status_of(folder / "a/x").id, status_of(folder / "a/y").id);
  EXPECT_EQ(store().real_path(folder / "a/../a/x"), store().real_path(folder / "a/x"));
  for (const Path& spelt : {storage::anchored(folder / "a/x"), absolute_path(folder / "a/x"),
                            normal_path(folder / "a/./x")})
    EXPECT_EQ(spelt.native(), (folder / "a/x").native());
}

TEST_P(EveryStore, ReadsRangesAndStopsAtTheEnd) {
  put("x", "0123456789");
  const auto file = open_file(folder / "x");
  std::array<std::byte, 4> four{};
  EXPECT_EQ(file->size(), 10);
  EXPECT_EQ(text_of(Bytes(four).first(file->read_at(8, four))), "89");
  EXPECT_EQ(file->read_at(11, four), 0);
  EXPECT_EQ(text_of({file->map(3, 2).get(), 2}), "34");
  EXPECT_EQ(error_from([&] { file->read_exactly(7, four); }).code(), ErrorCode::Truncated);
}

TEST_P(EveryStore, NeverMixesTwoVersionsOfAFile) {
  put("x", "old");
  const FileStatus old = status_of(folder / "x");
  const std::string version = file_version(folder / "x", old);
  const auto file = open_input(folder / "x", version);
  put("x", "new");
  std::array<std::byte, 3> three{};
  const auto read_from = [&](const File& opened) { opened.read_exactly(0, three); };
  if (is_local(folder)) {
    read_from(*file);
    EXPECT_EQ(text_of(three), "old");
  } else {
    EXPECT_TRUE(is_changed_file(error_from([&] { read_from(*file); })));
  }
  EXPECT_NE(status_of(folder / "x").stamp(), old.stamp());
  EXPECT_EQ(error_from([&] { read_from(*open_input(folder / "x", version)); }).code(),
            ErrorCode::Io);
}

TEST_P(EveryStore, ShowsNothingBeforeTheCommitAndLeavesNothingWithoutOne) {
  for (const Form form : {Form::File, Form::Files, Form::Folder}) {
    {
      const auto output = begin_output({form, folder / "x"});
      const FileNumber number = add_file(*output, folder / "x", "abc");
      EXPECT_THAT(files(), IsEmpty());
      EXPECT_EQ(output->read_back(number)->size(), 3);
      EXPECT_THROW(output->commit([]() -> Plan { throw std::bad_alloc(); }), std::bad_alloc);
    }
    EXPECT_THAT(names_in(root), ElementsAre("other"));
  }
}

TEST_P(EveryStore, CarriesOutAPlan) {
  for (const char* name : {"replaced", "obsolete", "taken", "bystander"}) put(name, "old");
  const auto output = begin_output({Form::Files, folder / "set"});
  Plan plan{.files = {{add_file(*output, folder / "set", "1"), "taken"},
                      {add_file(*output, folder / "set", "2"), "index"}},
            .existing = Existing::Replace,
            .replaced = {"replaced"},
            .obsolete = {"obsolete", "taken"}};
  output->commit([&] { return plan; });
  EXPECT_EQ(files(), (Files{{"bystander", "old"}, {"index", "2"}, {"taken", "1"}}));
}

TEST_P(EveryStore, ChangesNothingIfOneNameIsRefused) {
  put("b", "theirs");
  put("old", "old");
  const auto output = begin_output({Form::Files, folder / "set"});
  Plan plan{.replaced = {"old"}};
  for (const char* name : {"a", "b", "c"})
    plan.files.push_back({add_file(*output, folder / name, name), name});
  EXPECT_EQ(error_from([&] { output->commit([&] { return plan; }); }).code(),
            ErrorCode::AlreadyExists);
  EXPECT_EQ(files(), (Files{{"b", "theirs"}, {"old", "old"}}));
}

TEST_P(EveryStore, ReplacesShardsThatTheOldIndexUses) {
  for (const char* name : {"index", "0-of-1"}) put(name, "old");
  const auto names_for = [](std::size_t count) {
    return count == 1 ? std::vector<std::string>{"0-of-1"}
                      : std::vector<std::string>{"0-of-2", "1-of-2"};
  };
  IndexedShards shards(folder / "c", folder / "index", {names_for});
  shards.start_shard();
  shards.shard().append("new");
  shards.commit({folder / "index", [](std::size_t count) { return std::to_string(count); },
                 [] { return true; }},
                [] { return std::vector<Path>{"0-of-1"}; });
  EXPECT_THAT(files(), AnyOf(Files{{"index", "1"}, {"0-of-1", "new"}},
                             Files{{"index", "2"}, {"0-of-2", "new"}, {"1-of-2", ""}}));
}

TEST_P(EveryStore, AdoptsFinishedFiles) {
  for (const char* name : {"stays", "goes"}) put(name, name);
  const auto output = begin_output({Form::Files, folder / "set"});
  Plan plan{.files = {{output->adopt(folder / "stays", Output::Original::Stays), "a"},
                      {output->adopt(folder / "goes", Output::Original::Goes), "b"}}};
  output->commit([&] { return plan; });
  EXPECT_EQ(files(), (Files{{"a", "stays"}, {"b", "goes"}, {"stays", "stays"}}));
}

TEST_P(EveryStore, TakesLargeFilesWhetherOrNotTheirNamesAreKnown) {
  std::string content(13 << 20, 'x');
  for (std::size_t at = 0; at < content.size(); at += 4099)
    content[at] = static_cast<char>(at / 4099);
  for (const bool is_tentative : {false, true}) {
    const Path name = is_tentative ? "late" : "known";
    const auto output = begin_output({.form = Form::Files,
                                      .path = folder / "set",
                                      .mark = "ours é",
                                      .replaces_input = is_tentative});
    const FileNumber number = add_file(*output, folder / "known", content);
    if (is_tentative) {
      EXPECT_EQ(text_of({output->read_back(number)->map(4099, 1).get(), 1}), "\1");
    }
    EXPECT_FALSE(is_file(folder / name));
    output->commit([&] { return Plan{.files = {{number, name}}}; });
    EXPECT_TRUE(get(name) == content);
    EXPECT_TRUE(store().has_mark(folder, name, "ours é"));
  }
  EXPECT_THAT(names_in(folder), ElementsAre("known", "late"));
}

TEST_P(EveryStore, LetsTheLastOfSeveralThatReplaceASetWinWhole) {
  for (const char* name : {"a", "b", "c"}) put(name, "old");
  std::atomic<int> winners = 0;
  race([&](int thread) {
    const auto output = begin_output({Form::Files, folder / "set"});
    Plan plan{.replaced = {"a", "b", "c"}};
    for (const char* name : {"a", "b", "c"})
      plan.files.push_back({add_file(*output, folder / name, std::to_string(thread)), name});
    try {
      output->commit([&] { return plan; });
      ++winners;
    } catch (const Error& error) {
      EXPECT_THAT(error.cause(), testing::HasSubstr("another writer"));
    }
  });
  EXPECT_GE(winners, 1);
  EXPECT_THAT(get("a"), SizeIs(1));
  EXPECT_EQ(files(), (Files{{"a", get("a")}, {"b", get("a")}, {"c", get("a")}}));
}

TEST_P(EveryStore, ReplacesOnlyWhatAFolderOutputOfTheSameKindLeft) {
  const auto write = [&](const char* kind, const std::vector<Path>& names) {
    OutputFolder output(folder, true, kind);
    for (const Path& name : names) output.add(name, kind);
    output.commit();
  };
  write("one", {"a/b/gone", "edited", "again"});
  write("two", {"a/kept"});
  put("edited", "by hand");
  write("one", {"again", "c/new"});
  EXPECT_EQ(files(),
            (Files{{"a/kept", "two"}, {"again", "one"}, {"c/new", "one"}, {"edited", "by hand"}}));
  EXPECT_EQ(error_from([&] { OutputFolder(folder, false, "one"); }).code(),
            ErrorCode::AlreadyExists);
}

TEST_P(EveryStore, MakesANewFolderHoweverItsNameEnds) {
  for (const char* name : {"a", "b/", "c/.", "d/./"}) {
    OutputFolder output(folder / name, false, "kind");
    output.add("x", "");
    output.commit();
  }
  EXPECT_THAT(names_in(folder), ElementsAre("a", "b", "c", "d"));
}

TEST_P(EveryStore, LetsOneOfSeveralWritersWinWhole) {
  std::atomic<int> winners = 0;
  race([&](int thread) {
    const auto output = begin_output({Form::Files, folder / "set"});
    Plan plan;
    for (const char* name : {"a", "b"})
      plan.files.push_back({add_file(*output, folder / name, std::to_string(thread)), name});
    try {
      output->commit([&] { return plan; });
      ++winners;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::AlreadyExists);
    }
  });
  EXPECT_EQ(winners, 1);
  EXPECT_EQ(get("a"), get("b"));
}

TEST_P(EveryStore, LosesNoUpdate) {
  put("tally", "");
  race([&](int) {
    for (int turn = 0; turn < 10; ++turn)
      store().update(
          folder, [&](FolderUpdate& update) { update.put(folder / "tally", get("tally") + 'x'); });
  });
  EXPECT_THAT(get("tally"), SizeIs(40));
}

TEST_P(EveryStore, GivesANameToOneHolderUntilItLetsGo) {
  std::array<std::unique_ptr<NameHold>, 4> holds;
  race([&](int thread) {
    holds[thread] = store().hold_name(folder, [](FolderUpdate& update) {
      std::string name = "x";
      while (update.held_names().contains(name)) name += 'x';
      return name;
    });
  });
  std::set<std::string> held;
  const auto look = [&](FolderUpdate& update) { held = update.held_names(); };
  store().update(folder, look);
  EXPECT_THAT(held, ElementsAre("x", "xx", "xxx", "xxxx"));
  EXPECT_THAT(names_in(folder), IsEmpty());
  put("kept", "");
  holds = {};
  store().update(folder, look);
  EXPECT_THAT(held, IsEmpty());
}

TEST_P(EveryStore, ShowsALogAsItGrows) {
  const auto log = store().open_log(folder / "run/log");
  log->write(bytes_of("one"));
  const FileStatus listed = status_of(folder / "run/log");
  const auto reader = store().open_growing(folder / "run/log", listed.version);
  log->write(bytes_of("two"));
  std::array<std::byte, 3> three{};
  reader->read_exactly(0, three);
  EXPECT_EQ(text_of(three), "one");
  EXPECT_EQ(reader->size(), is_local(folder) ? 6 : 3);
  EXPECT_EQ(status_of(folder / "run/log").size, 6);
  EXPECT_EQ(status_of(folder / "run/log").id, listed.id);
  log->close();
  EXPECT_EQ(error_from([&] { store().open_log(folder / "run/log")->write(bytes_of("x")); }).code(),
            ErrorCode::AlreadyExists);
  EXPECT_EQ(get("run/log"), "onetwo");
}

TEST_P(EveryStore, RemovesOnlyWhatItIsAskedTo) {
  for (const char* name : {"a", "ab", "full/x", "job/deep/x", "jobs"}) put(name, "");
  store().remove(std::vector{folder / "missing"}, std::vector{folder / "a"});
  store().discard_folder(folder / "full", Store::Contents::Spare);
  store().discard_folder(folder / "job", Store::Contents::Remove);
  EXPECT_THAT(names_in(folder), ElementsAre("ab", "full", "jobs"));
}

std::vector<std::string> store_roots() {
  if (const char* const url = std::getenv("TFKEEP_TEST_BUCKET")) return {url};
  return {"local", "mem://bucket"};
}

INSTANTIATE_TEST_SUITE_P(Storage, EveryStore, testing::ValuesIn(store_roots()),
                         [](const auto& row) { return row.param.substr(0, row.param.find(':')); });

}  // namespace
}  // namespace tfkeep::test
