#include <gmock/gmock.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/checkpoint_state.h>
#include <tfkeep/coordinator.h>
#include <tfkeep/event_log.h>
#include <tfkeep/local_cluster.h>
#include <tfkeep/training_run.h>

#include <csignal>
#include <latch>

#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Path = std::filesystem::path;

RunConfig task(const std::string& type, const std::string& index) {
  return {
      {},
      R"({"cluster": {"ps": ["p0", "p1"], "worker": {"0": "w0", "2": "w2"}, "aux": ["a0"], "chief": ["c"]},
                  "task": {"type": ")" +
          type + R"(", "index": )" + index + "}}"};
}

TEST(RunConfig, PlacesEachTaskAsTheEstimatorDoes) {
  const struct {
    RunConfig config;
    bool is_chief;
    std::optional<std::size_t> global_id;
    std::size_t workers, servers;
    const char* master;
  } cases[] = {{{{}, ""}, true, 0, 1, 0, ""},
               {{{}, R"({"cluster": {"master": ["m"]}, "task": {"type": "master", "index": 0}})"},
                true,
                0,
                1,
                0,
                ""},
               {task("chief", "0"), true, 0, 3, 2, "grpc://c"},
               {task("aux", "0"), false, 1, 3, 2, "grpc://a0"},
               {task("worker", "\"2\""), false, 3, 3, 2, "grpc://w2"},
               {task("ps", "1"), false, 5, 3, 2, "grpc://p1"},
               {task("evaluator", "0"), false, std::nullopt, 0, 0, ""}};
  for (const auto& row : cases) {
    SCOPED_TRACE(row.config.task_type());
    EXPECT_EQ(row.config.is_chief(), row.is_chief);
    EXPECT_EQ(row.config.global_id_in_cluster(), row.global_id);
    EXPECT_EQ(row.config.num_worker_replicas(), row.workers);
    EXPECT_EQ(row.config.num_ps_replicas(), row.servers);
    EXPECT_EQ(row.config.master(), row.master);
  }
  const RunConfig worker = task("worker", "2");
  EXPECT_EQ(worker.task_id(), 2);
  EXPECT_EQ(worker.server_def().job_name, "worker");
  EXPECT_EQ(worker.server_def().protocol, "grpc");
  EXPECT_THAT(worker.device_filters(), ElementsAre("/job:ps", "/job:worker/task:2"));
  EXPECT_THAT(worker.cluster_spec().jobs(), ElementsAre("ps", "worker", "aux", "chief"));
  EXPECT_THAT(worker.cluster_spec().job_tasks("worker"), ElementsAre("w0", std::nullopt, "w2"));
  EXPECT_EQ(worker.settings().save_checkpoints_secs, 600);
  EXPECT_EQ(worker.replace({.save_checkpoints_steps = 5}).settings().save_checkpoints_secs,
            std::nullopt);
}

TEST(RunConfig, NamesWhatIsWrong) {
  const struct {
    RunSettings settings;
    const char* tf_config;
    const char* fault;
  } cases[] = {{{.save_checkpoints_steps = 1, .save_checkpoints_secs = 1}, "", "not both"},
               {{.log_step_count_steps = 0}, "", "log_step_count_steps"},
               {{.protocol = "http"}, "", "protocol"},
               {{.model_dir = "a"}, R"({"model_dir": "b"})", "model_dir is b"},
               {{}, "{", "not a JSON object"},
               {{}, R"({"task": {"type": "ps", "index": 0}})", "must be worker 0"},
               {{}, R"({"cluster": {"chief": "c"}})", "list of addresses"},
               {{}, R"({"cluster": {"chief": ["c"]}})", "needs a task"},
               {{},
                R"({"cluster": {"worker": ["w"]}, "task": {"type": "worker", "index": 0}})",
                "exactly one chief"},
               {{},
                R"({"cluster": {"chief": ["c"]}, "task": {"type": "chief", "index": 1}})",
                "has no task 1"},
               {{},
                R"({"cluster": {"master": ["m"]}, "task": {"type": "evaluator", "index": 0}})",
                "has no evaluator"}};
  for (const auto& row : cases) {
    EXPECT_THAT(error_from([&] { RunConfig(row.settings, row.tf_config); }).what(),
                HasSubstr(row.fault));
  }
}

TEST(Coordinator, StopsAllThreadsAndCarriesOnlyTheFirstError) {
  Coordinator coordinator;
  coordinator.spawn([&](const std::stop_token&) {
    coordinator.wait_for_stop();
    throw Error(ErrorCode::Io, "second");
  });
  EXPECT_FALSE(coordinator.wait_for_stop(Coordinator::Seconds(0.001)));
  coordinator.spawn([](const std::stop_token&) { throw Error(ErrorCode::Io, "first"); });
  coordinator.wait_for_stop();
  EXPECT_EQ(error_from([&] { coordinator.raise_requested_exception(); }).cause(), "first");
  EXPECT_EQ(error_from([&] { coordinator.join(); }).cause(), "first");
  EXPECT_EQ(error_from([&] {
              coordinator.request_stop(std::make_exception_ptr(Error(ErrorCode::Io, "late")));
            }).cause(),
            "late");
  EXPECT_TRUE(coordinator.stop_token().stop_requested());
  coordinator.clear_stop();
  EXPECT_FALSE(coordinator.should_stop() || coordinator.stop_token().stop_requested());
}

TEST(Coordinator, ACleanStopIsNoErrorButAThreadThatLingersIs) {
  std::latch released(1);
  Coordinator coordinator([](const std::exception_ptr&) { return true; });
  coordinator.spawn([&](const std::stop_token&) { released.wait(); });
  coordinator.spawn([](const std::stop_token&) { throw std::out_of_range("the input has ended"); });
  EXPECT_THAT(error_from([&] { coordinator.join(Coordinator::Seconds(0.01)); }).what(),
              HasSubstr("did not stop"));
  released.count_down();
  EXPECT_NO_THROW(coordinator.join());
}

std::vector<std::int64_t> logged_steps(const Path& folder, const char* tag) {
  std::vector<std::int64_t> steps;
  for (const LogPoint& point : EventLog(folder).scalars(".", tag)) steps.push_back(point.step);
  return steps;
}

TEST(TrainingRun, SavesRetainsLogsAndResumesAfterACrashAndASigterm) {
  const TempFolder folder;
  const RunConfig config({.model_dir = folder.path(),
                          .save_summary_steps = 4,
                          .save_checkpoints_steps = 5,
                          .keep_checkpoint_max = 3,
                          .log_step_count_steps = 10},
                         "");
  std::vector<std::int64_t> starts;
  const auto train = [&](const std::function<bool(std::int64_t)>& crashes_at) {
    Checkpoint checkpoint;
    TrainingRun run(config, checkpoint);
    starts.push_back(run.step());
    while (run.next(22)) {
      if (SummaryWriter* log = run.summaries()) log->add_scalar("loss", 1, run.step());
      if (crashes_at(run.step())) break;
    }
    return run.was_terminated();
  };
  EXPECT_FALSE(train([](std::int64_t step) { return step == 9; }));
  EXPECT_TRUE(train([](std::int64_t step) { return step == 12 && raise(SIGTERM) != 0; }));
  EXPECT_FALSE(train([](std::int64_t) { return false; }));

  EXPECT_THAT(starts, ElementsAre(0, 5, 13));
  EXPECT_THAT(
      checkpoints_in(folder.path()),
      ElementsAre(folder / "model.ckpt-15", folder / "model.ckpt-20", folder / "model.ckpt-22"));
  EXPECT_THAT(logged_steps(folder.path(), "loss"), ElementsAre(0, 4, 8, 12, 16, 20));
  EXPECT_THAT(logged_steps(folder.path(), "global_step/sec"), ElementsAre(10, 20));
}

TEST(TrainingRun, LeavesSigtermToEndAForkedWorker) {
  const TempFolder folder;
  Checkpoint checkpoint;
  const TrainingRun run(RunConfig({.model_dir = folder.path()}, ""), checkpoint);
  EXPECT_EQ(WTERMSIG(in_child([] { raise(SIGTERM); })), SIGTERM);
}

TEST(TrainingRun, SavesByTheClockAndOnlyAsChief) {
  const TempFolder folder;
  const RunSettings settings{.model_dir = folder.path(), .save_checkpoints_secs = 1e-9};
  const auto train = [&](const RunConfig& config) {
    Checkpoint checkpoint;
    TrainingRun run(config, checkpoint);
    while (run.next(3)) EXPECT_EQ(run.writer() != nullptr, config.is_chief());
  };
  train(task("worker", "0").replace(settings));
  EXPECT_THAT(folder.names(), ElementsAre());
  train(task("chief", "0").replace(settings));
  EXPECT_EQ(checkpoints_in(folder.path()).size(), 3);
}

TEST(TrainingRun, WorkersSaveTogetherAndOneKilledMidwayLosesNothing) {
  const TempFolder folder;
  const auto table = [&] {
    const Tensor stored = load_variable(folder.path(), "table/.ATTRIBUTES/VARIABLE_VALUE");
    return std::vector(stored.values<std::int64_t>().begin(), stored.values<std::int64_t>().end());
  };
  EXPECT_THAT(LocalCluster({WORKER_PROGRAM, folder.path(), "10"}, 3).wait_all(),
              ElementsAre(0, 0, 0));
  EXPECT_THAT(LocalCluster({WORKER_PROGRAM, folder.path(), "25", "1"}, 3, 1).wait_all(),
              ElementsAre(2, -SIGKILL, 2, 0));
  EXPECT_EQ(latest_checkpoint(folder.path()), folder / "model.ckpt-10");
  EXPECT_THAT(table(), ElementsAre(10, 20, 30));

  EXPECT_THAT(LocalCluster({WORKER_PROGRAM, folder.path(), "20"}, 3).wait_all(),
              ElementsAre(0, 0, 0));
  EXPECT_THAT(table(), ElementsAre(20, 40, 60));
  EXPECT_FALSE(exists(folder / "model.ckpt-20_temp"));
}

}  // namespace
}  // namespace tfkeep::test
