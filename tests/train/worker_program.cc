// worker_program FOLDER STEPS [FATAL_WORKER]: one task of a cluster. Each worker owns one row of a
// table, and adds its number to it at every step. The fatal one dies in the middle of the save at
// step 20, once its data is written.

#include <tfkeep/training_run.h>

#include <csignal>
#include <cstdio>
#include <string>

#include "tests/support/faulty_files.h"

int main(int count, char** words) try {
  using namespace tfkeep;
  RunSettings settings;
  settings.model_dir = words[1];
  settings.save_checkpoints_steps = 10;
  const RunConfig config(settings);
  if (!config.worker_index()) return 0;
  const auto worker = static_cast<std::int64_t>(*config.worker_index());
  const bool is_fatal = count > 3 && std::stoi(words[3]) == worker;
  const test::FaultyFiles files([&](const test::FileCall& call) {
    if (is_fatal && call.to.native().find("ckpt-20_temp") != std::string::npos &&
        call.to.extension() == ".index")
      raise(SIGKILL);
  });

  const Tensor row = Tensor::zeros(DType::Int64, {1});
  Checkpoint checkpoint;
  checkpoint.add("table", Variable({static_cast<std::int64_t>(config.num_worker_replicas())},
                                   {{{worker}, row}}));
  TrainingRun run(
      config, checkpoint,
      {.shard_per_worker = true, .worker_timeout = std::chrono::seconds(count > 3 ? 3 : 60)});
  // The first attempt counts twice from step 10 on, which shows if a later one uses its parts.
  while (run.next(std::stoi(words[2])))
    row.mutable_values<std::int64_t>()[0] += (worker + 1) * (count > 3 && run.step() >= 10 ? 2 : 1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
