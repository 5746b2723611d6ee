#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tfkeep/checkpoint_manager.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tests/support/faulty_files.h"
#include "tests/support/support.h"
#include "tests/tensor_bundle/power_loss.h"
#include "tests/tensor_bundle/tensors.h"

namespace tfkeep::test {
namespace {

using testing::AnyOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Path = std::filesystem::path;

void save_version(const Path& prefix, int version, std::size_t shards = 2) {
  save_checkpoint(prefix,
                  {{"a", Tensor::scalar(version)},
                   {"b", Tensor::scalar(version)},
                   {"c", Tensor::scalar(version)}},
                  {.shard_count = shards});
}

void merge_version(const Path& prefix, int version) {
  const Path parts[] = {part_prefix(prefix, 0, 2), part_prefix(prefix, 1, 2)};
  save_checkpoint(parts[0], {{"a", Tensor::scalar(version)}});
  save_checkpoint(parts[1], {{"b", Tensor::scalar(version)}});
  merge_bundles(parts, prefix);
}

void manage_version(const Path& folder, int version, std::optional<std::int64_t> number = {}) {
  Checkpoint checkpoint;
  checkpoint.add("a", Tensor::scalar(version));
  CheckpointManager(checkpoint, folder, {.max_to_keep = 1, .keep_best = 1})
      .save({.checkpoint_number = number, .metric = -version});
}

/// The version that all its int32 tensors agree on; 0 if there is no checkpoint.
int version_in(const Path& path) {
  if (checkpoints_in(is_directory(path) ? path : path.parent_path()).empty()) return 0;
  std::set<int> versions;
  for (const auto& [name, tensor] : load_checkpoint(path)->read_all()) {
    if (tensor.dtype() == DType::Int32) versions.insert(tensor.values<int>()[0]);
  }
  return versions.size() == 1 ? *versions.begin() : -1;
}

struct Scenario {
  const char* name;
  int old_version;
  std::function<void(const Path&)> prepare;
  std::function<void(const Path&)> act;
  const char* loaded = "c";
  bool has_links = true;
};

std::vector<Scenario> scenarios() {
  const auto first = [](const Path& in) { save_version(in / "c", 1); };
  const auto second = [](const Path& in) { save_version(in / "c", 2); };
  const auto merge = [](const Path& in) { merge_version(in / "c", 2); };
  const auto managed = [](const Path& in) { manage_version(in, 1); };
  return {
      {"new", 0, [](const Path&) {}, second},
      {"replace", 1, first, second},
      {"replace_without_links", 1, first, second, "c", false},
      {"more_shards", 1, first, [](const Path& in) { save_version(in / "c", 2, 3); }},
      {"fewer_shards", 1, first, [](const Path& in) { save_version(in / "c", 2, 1); }},
      {"merge", 1, first, merge},
      {"merge_without_links", 1, first, merge, "c", false},
      {"manager", 1, managed, [](const Path& in) { manage_version(in, 2); }, "."},
      {"manager_same_number", 1, managed, [](const Path& in) { manage_version(in, 2, 1); }, "."}};
}

class Crash : public testing::TestWithParam<Scenario> {};

INSTANTIATE_TEST_SUITE_P(, Crash, testing::ValuesIn(scenarios()),
                         [](const auto& test) { return test.param.name; });

[[maybe_unused]] std::ostream& operator<<(std::ostream& out, const Scenario& scenario) {
  return out << scenario.name;
}

TEST_P(Crash, APowerLossLeavesTheOldCheckpointOrTheNew) {
  const Scenario& scenario = GetParam();
  const TempFolder folder;
  scenario.prepare(folder.path());
  const CrashStates states =
      crash_states_of(folder.path(), [&] { scenario.act(folder.path()); }, scenario.has_links);
  const auto versions_in = [&](const std::set<FolderState>& possible) {
    std::set<int> versions;
    for (const FolderState& state : possible) {
      const TempFolder rebooted;
      lay_out(state, rebooted.path());
      versions.insert(version_in(rebooted / scenario.loaded));
    }
    return versions;
  };
  EXPECT_THAT(versions_in(states.during), ElementsAre(scenario.old_version, 2));
  EXPECT_THAT(versions_in(states.after_return), ElementsAre(2));
}

TEST_P(Crash, AFailedCallLeavesTheOldCheckpointOrTheNew) {
  const Scenario& scenario = GetParam();
  for (int failing = 0, calls = 1; calls > failing; ++failing) {
    SCOPED_TRACE(failing);
    const TempFolder folder;
    scenario.prepare(folder.path());
    bool returned = false;
    calls = 0;
    try {
      FaultyFiles files([&](const FileCall& call) {
        if (calls++ == failing) fail_call(call);
      });
      files.has_links = scenario.has_links;
      scenario.act(folder.path());
      returned = true;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(),
                  testing::AllOf(HasSubstr("injected failure"), Not(HasSubstr(".tfkeep-partial"))));
    }
    ASSERT_THAT(version_in(folder / scenario.loaded),
                AnyOf(returned ? 2 : scenario.old_version, 2));
    scenario.act(folder.path());
    ASSERT_THAT(folder.names(), Each(Not(HasSubstr(".tfkeep-partial"))));
  }
}

TEST_P(Crash, AKillLeavesTheOldCheckpointOrTheNewAndTheNextSaveClearsUp) {
  const Scenario& scenario = GetParam();
  int status = 1;
  for (int fatal = 0; status != 0; ++fatal) {
    SCOPED_TRACE(fatal);
    const TempFolder folder;
    scenario.prepare(folder.path());
    const pid_t child = fork();
    if (child == 0) {
      FaultyFiles files([calls = 0, fatal](const FileCall& call) mutable {
        const bool changes_nothing = call.name == "status" || call.name == "read" ||
                                     call.name == "size" || call.name == "open";
        if (!changes_nothing && calls++ == fatal) raise(SIGKILL);
      });
      files.has_links = scenario.has_links;
      scenario.act(folder.path());
      _exit(0);
    }
    waitpid(child, &status, 0);
    ASSERT_TRUE(status == 0 || WTERMSIG(status) == SIGKILL);
    ASSERT_THAT(version_in(folder / scenario.loaded), AnyOf(scenario.old_version, 2));

    save_version(folder / "unrelated", 3, 1);
    std::set<std::string> counts;
    for (const std::string& name : folder.names()) {
      ASSERT_FALSE(name.starts_with(".tfkeep-partial")) << name;
      if (name.starts_with("c.data-")) counts.insert(name.substr(name.rfind('-')));
    }
    ASSERT_EQ(counts.size(), exists(folder / "c.index") ? 1 : 0);
  }
}

TEST(Save, PastTheFileSizeLimitNamesThePrefixAndChangesNothing) {
  const TempFolder folder;
  manage_version(folder.path(), 1);
  const auto names = folder.names();
  const std::string state = contents_of(folder / "checkpoint");
  Checkpoint checkpoint;
  checkpoint.add("w", counting({250'000}));

  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{100'000, limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const Error error =
      error_from([&] { CheckpointManager(checkpoint, folder.path(), {.max_to_keep = 1}).save(); });
  setrlimit(RLIMIT_FSIZE, &limit);

  EXPECT_EQ(error.path(), folder / "ckpt-2");
  EXPECT_THAT(error.cause(), HasSubstr("File too large"));
  EXPECT_EQ(folder.names(), names);
  EXPECT_EQ(contents_of(folder / "checkpoint"), state);
}

TEST(Save, NeverClearsALiveSave) {
  const TempFolder folder;
  BundleWriter slow(folder / "slow");
  slow.add("a", Tensor::scalar(1));
  save_version(folder / "quick", 2);
  EXPECT_THAT(folder.names(), Contains(HasSubstr(".tfkeep-partial")));
  slow.commit();
  EXPECT_EQ(version_in(folder / "slow"), 1);
}

TEST(Save, TwoWritersAndAReaderOfOnePrefixNeverMixCheckpoints) {
  const TempFolder folder;
  save_version(folder / "c", 1);
  std::atomic<int> writing{2};
  const auto write = [&](int first) {
    for (int version = first; version < first + 50; ++version) save_version(folder / "c", version);
    --writing;
  };
  const std::jthread one(write, 100);
  const std::jthread other(write, 200);
  while (writing > 0) ASSERT_GT(version_in(folder / "c"), 0);
  EXPECT_THAT(folder.names(),
              ElementsAre("c.data-00000-of-00002", "c.data-00001-of-00002", "c.index"));
}

TEST(Merge, WithoutEveryWorkersPartChangesNothing) {
  const TempFolder folder;
  const Path parts[] = {part_prefix(folder / "c", 0, 2), part_prefix(folder / "c", 1, 2)};
  save_checkpoint(parts[0], {{"w", Variable({4}, {{{0}, counting({2})}})}},
                  {.bundle = {.partial = true}});
  const auto names = folder.names();
  EXPECT_EQ(error_from([&] { merge_bundles(parts, folder / "c"); }).code(), ErrorCode::NotFound);
  EXPECT_THAT(error_from([&] { merge_bundles({parts, 1}, folder / "c"); }).what(),
              HasSubstr("only 2 of the 4"));
  EXPECT_EQ(folder.names(), names);
}

}  // namespace
}  // namespace tfkeep::test
