#include <fmt/core.h>
#include <gmock/gmock.h>
#include <tfkeep/checkpoint_manager.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>

#include <cmath>

#include "tests/support/support.h"
#include "tests/tensor_bundle/tensors.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Path = std::filesystem::path;

struct Trainer {
  explicit Trainer(const Path& folder, ManagerOptions options = {})
      : manager(checkpoint, folder, std::move(options)) {
    checkpoint.add("step", Tensor::view_of(std::span(&step, 1), Shape{}));
  }
  void train(int saves) {
    for (int save = 0; save < saves; ++save) {
      ++step;
      manager.save();
    }
  }
  std::int64_t step = 0;
  Checkpoint checkpoint;
  CheckpointManager manager;
};

std::vector<std::string> names_of(const std::vector<Path>& prefixes) {
  std::vector<std::string> names;
  names.reserve(prefixes.size());
  for (const Path& prefix : prefixes) names.push_back(prefix.filename());
  return names;
}

std::vector<std::string> on_disk(const Path& folder) { return names_of(checkpoints_in(folder)); }

TEST(Manager, PreservesByTheHourAsTensorFlowDoes) {
  const TempFolder folder;
  double now = 10000;
  Trainer trainer(
      folder.path(),
      {.max_to_keep = 2, .keep_checkpoint_every_n_hours = 1, .clock = [&] { return now; }});
  for (int save = 0; save < 8; ++save) {
    now += 1800;
    trainer.train(1);
  }
  EXPECT_THAT(on_disk(folder.path()),
              ElementsAre("ckpt-2", "ckpt-4", "ckpt-6", "ckpt-7", "ckpt-8"));
  EXPECT_THAT(names_of(trainer.manager.checkpoints()), ElementsAre("ckpt-7", "ckpt-8"));
  EXPECT_EQ(get_checkpoint_state(folder.path())->last_preserved_time, 20800);

  EXPECT_THAT(names_of(prune_checkpoints(folder.path(), 1).deleted), ElementsAre("ckpt-7"));
  EXPECT_THAT(on_disk(folder.path()), ElementsAre("ckpt-2", "ckpt-4", "ckpt-6", "ckpt-8"));
}

TEST(Manager, TakesPathsLiterally) {
  for (const char* name : {"x=[1,2]", "a*b?", "back\\slash \"é\""}) {
    const TempFolder folder;
    Trainer(folder / name, {.max_to_keep = 2, .checkpoint_name = name}).train(5);
    EXPECT_THAT(on_disk(folder / name),
                ElementsAre(name + std::string("-4"), name + std::string("-5")));
    EXPECT_EQ(
        load_variable(folder / name, "step/.ATTRIBUTES/VARIABLE_VALUE").values<std::int64_t>()[0],
        5);
  }
}

TEST(Manager, NumbersAboveTheHighestPresentWithoutARestore) {
  const TempFolder folder;
  Trainer(folder.path()).train(2);
  Trainer(folder.path()).manager.save({.checkpoint_number = 10});
  EXPECT_EQ(Trainer(folder.path()).manager.save(), folder / "ckpt-11");
}

TEST(Manager, SavesOnlyOncePerInterval) {
  const TempFolder folder;
  std::int64_t step = 0;
  const ManagerOptions options{.checkpoint_interval = 10, .step_counter = [&] { return step; }};
  Trainer trainer(folder.path(), options);
  std::vector<std::int64_t> saved_at;
  for (step = 3; step < 25; ++step) {
    if (trainer.manager.save()) saved_at.push_back(step);
  }
  EXPECT_THAT(saved_at, ElementsAre(3, 13, 23));
  EXPECT_TRUE(trainer.manager.save({.check_interval = false}));
  EXPECT_FALSE(trainer.manager.save({.check_interval = false}));

  Trainer resumed(folder.path(), options);
  resumed.manager.restore_or_initialize();
  EXPECT_FALSE(resumed.manager.save());
}

TEST(Manager, KeepsTheBestAcrossRestartsAndPruning) {
  const TempFolder folder;
  const ManagerOptions options{.max_to_keep = 1, .keep_best = 2};
  for (const double loss : {0.5, 0.2, double{NAN}, 0.9, 0.4, 0.7})
    Trainer(folder.path(), options).manager.save({.metric = loss});
  EXPECT_THAT(on_disk(folder.path()), ElementsAre("ckpt-2", "ckpt-5", "ckpt-6"));

  Trainer unaware(folder.path(), {.max_to_keep = 3});
  unaware.train(2);
  EXPECT_THAT(names_of(unaware.manager.best_checkpoints()), ElementsAre("ckpt-2", "ckpt-5"));
  unaware.manager.save({.metric = 0.1});
  unaware.train(1);
  EXPECT_THAT(names_of(prune_checkpoints(folder.path(), 1).spared),
              ElementsAre("ckpt-9", "ckpt-2"));
  EXPECT_THAT(on_disk(folder.path()), ElementsAre("ckpt-10", "ckpt-2", "ckpt-9"));
  EXPECT_THAT(error_from([&] {
                Trainer(folder.path(), {.keep_best = 1, .better = Better::Higher});
              }).what(),
              HasSubstr("other way round"));
}

TEST(Manager, ResumesFromTheNewestThatVerifies) {
  const char* const shard = "ckpt-3.data-00000-of-00001";
  const struct {
    std::function<void(const Path&)> damage;
    const char* blamed;
    int resumed_step;
  } cases[] = {
      {[&](const Path& in) { remove(in / shard); }, shard, 2},
      {[&](const Path& in) { resize_file(in / shard, file_size(in / shard) / 2); }, shard, 2},
      {[&](const Path& in) { put_file(in / shard, flip_bit(contents_of(in / shard), 20)); }, shard,
       2},
      {[](const Path& in) { put_file(in / "ckpt-3.index", ""); }, "ckpt-3.index", 2},
      {[](const Path& in) { remove(in / "ckpt-3.index"); }, "ckpt-3.index", 2},
      {[](const Path& in) { put_file(in / "checkpoint", ""); }, "checkpoint", 3}};
  for (const auto& row : cases) {
    const TempFolder folder;
    Trainer(folder.path()).train(3);
    row.damage(folder.path());
    Trainer trainer(folder.path());
    const Resumption resumption = trainer.manager.restore_or_initialize();
    EXPECT_EQ(trainer.step, row.resumed_step);
    ASSERT_EQ(resumption.passed_over.size(), 1);
    EXPECT_EQ(resumption.passed_over[0].error.path(), folder / row.blamed);
    const auto saved = trainer.manager.save();
    EXPECT_EQ(latest_checkpoint(folder.path()), saved);
  }
}

TEST(Manager, InitializesOnlyIfThereNeverWasACheckpoint) {
  const TempFolder folder;
  int initialized = 0;
  Trainer trainer(folder / "run", {.init_fn = [&] { ++initialized; }});
  EXPECT_FALSE(trainer.manager.restore_or_initialize().prefix);
  trainer.train(1);
  remove(folder / "run/ckpt-1.data-00000-of-00001");
  EXPECT_THAT(error_from([&] { trainer.manager.restore_or_initialize(); }).what(),
              HasSubstr("no other checkpoint"));
  EXPECT_EQ(initialized, 1);
}

TEST(StateFile, FollowsAMovedFolderAndNeverDeletesInTheOldOne) {
  const TempFolder folder;
  Trainer(folder / "first").train(2);
  EXPECT_THAT(contents_of(folder / "first/checkpoint"),
              HasSubstr("model_checkpoint_path: \"ckpt-2\""));
  put_file(
      folder / "first/checkpoint",
      fmt::format("model_checkpoint_path: '{0}-2' all_model_checkpoint_paths: ['{0}-1', '{0}-2']\n"
                  "all_model_checkpoint_timestamps: [5, 6]",
                  (folder / "first/ckpt").native()));
  copy(folder / "first", folder / "copy");
  EXPECT_EQ(latest_checkpoint(folder / "copy"), folder / "copy/ckpt-2");
  remove(folder / "copy/ckpt-1.index");
  EXPECT_THAT(prune_checkpoints(folder / "copy", 1).spared, ElementsAre(folder / "first/ckpt-1"));
  Trainer(folder / "copy", {.max_to_keep = 1}).train(1);
  EXPECT_THAT(on_disk(folder / "first"), ElementsAre("ckpt-1", "ckpt-2"));

  rename(folder / "first", folder / "second");
  EXPECT_EQ(latest_checkpoint(folder / "second"), folder / "second/ckpt-2");
  EXPECT_THAT(load_checkpoint(folder / "second")->origin().notes,
              ElementsAre(HasSubstr("first/ckpt-2, which is gone")));
}

TEST(Prune, DeletesOnlyCheckpointsThatAreListed) {
  const TempFolder folder;
  Trainer(folder.path()).train(4);
  put_file(folder / "notes.txt", "mine");
  put_file(folder / "ckpt-2.meta", "a graph");
  put_file(folder / "checkpoint",
           "model_checkpoint_path: 'ckpt-3' all_model_checkpoint_paths: ['notes.txt', "
           "'ckpt-3.index', './ckpt-3', 'ckpt-2', 'ckpt-3', 'ckpt-4', 'ckpt-5']");
  prune_checkpoints(folder.path(), 1);
  EXPECT_THAT(on_disk(folder.path()), ElementsAre("ckpt-1", "ckpt-3", "ckpt-4"));
  EXPECT_EQ(folder.names().size(), 9);
  EXPECT_EQ(contents_of(folder / "notes.txt"), "mine");
  EXPECT_EQ(latest_checkpoint(folder.path()), folder / "ckpt-3");
}

TEST(Prune, RefusesUnlessASurvivorVerifies) {
  const TempFolder folder;
  Trainer(folder.path()).train(3);
  resize_file(folder / "ckpt-3.data-00000-of-00001", 1);
  EXPECT_THAT(error_from([&] { prune_checkpoints(folder.path(), 1); }).what(),
              HasSubstr("nothing was deleted"));
  EXPECT_THAT(names_of(prune_checkpoints(folder.path(), 2, /*dry_run=*/true).deleted),
              ElementsAre("ckpt-1"));
  EXPECT_THAT(on_disk(folder.path()), ElementsAre("ckpt-1", "ckpt-2", "ckpt-3"));
}

TEST(Watcher, GivesEachNewLatestOnceAndAsksBeforeGivingUp) {
  const TempFolder folder;
  Trainer trainer(folder / "run");
  int timeouts = 0;
  const auto give_up = [&] {
    if (++timeouts == 1) trainer.train(2);
    return timeouts > 1;
  };
  CheckpointWatcher watcher(folder / "run",
                            {.timeout = WatchOptions::Seconds(0), .give_up = give_up});
  EXPECT_EQ(watcher.next(), folder / "run/ckpt-2");
  EXPECT_EQ(watcher.next(), std::nullopt);
  trainer.manager.save({.checkpoint_number = 2});
  EXPECT_EQ(watcher.next(), folder / "run/ckpt-2");
}

}  // namespace
}  // namespace tfkeep::test
