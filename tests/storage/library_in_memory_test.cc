// The calls that no verb makes, on a store that has no rename, link or lock.

#include <gmock/gmock.h>
#include <tfkeep/checkpoint_manager.h>
#include <tfkeep/checkpoint_reader.h>
#include <tfkeep/dataset.h>
#include <tfkeep/event_log.h>
#include <tfkeep/summary_writer.h>
#include <tfkeep/trace_export.h>

#include <future>
#include <thread>

#include "records/dataset/shard_job.h"
#include "storage/bucket/requests.h"
#include "storage/store.h"
#include "tests/support/memory_service.h"

namespace tfkeep::test {
namespace {

using namespace storage;
using testing::ElementsAre;
using Path = std::filesystem::path;

class InMemory : public testing::Test {
 protected:
  ~InMemory() override { store_of(folder).discard_folder(folder, Store::Contents::Remove); }

  MemoryService& service = MemoryService::get();
  const Path folder = "mem://bucket/run";
};

TEST_F(InMemory, AManagerKeepsTheNewestAndResumes) {
  Tensor weight = Tensor::scalar(0.0F);
  Checkpoint checkpoint;
  checkpoint.add("w", weight);
  CheckpointManager manager(checkpoint, folder, {.max_to_keep = 2});
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    weight.mutable_values<float>()[0] = value;
    manager.save();
  }
  EXPECT_THAT(names_in(folder),
              ElementsAre("checkpoint", "checkpoint.metrics", "ckpt-2.data-00000-of-00001",
                          "ckpt-2.index", "ckpt-3.data-00000-of-00001", "ckpt-3.index"));
  weight.mutable_values<float>()[0] = 0;
  CheckpointManager(checkpoint, folder, {.max_to_keep = 2}).restore_or_initialize();
  EXPECT_EQ(weight.values<float>()[0], 3);
}

TEST_F(InMemory, WorkersSaveTogether) {
  const auto save_as = [&](std::int64_t row) {
    const Variable part({2}, {{{row}, Tensor::zeros(DType::Float32, {1})}});
    save_together(folder / "c", {{"w", part}}, {static_cast<std::size_t>(row), 2});
  };
  auto chief = std::async(std::launch::async, save_as, 0);
  save_as(1);
  chief.get();
  EXPECT_THAT(names_in(folder),
              ElementsAre("c.data-00000-of-00002", "c.data-00001-of-00002", "c.index"));
  EXPECT_EQ(load_checkpoint(folder / "c")->read("w").element_count(), 2);
}

TEST_F(InMemory, AJobPublishesTheChosenAttempts) {
  const records::ShardJob job(folder, "job");
  std::vector<Path> attempts;
  for (const char* payload : {"lost", "won"}) {
    RecordWriter writer(attempts.emplace_back(job.new_part()));
    writer.write(payload);
    writer.close();
  }
  publish_shards({attempts[1]}, folder, "part");
  job.clear();
  ASSERT_THAT(names_in(folder), ElementsAre("part-00000-of-00001"));
  RecordReader reader(folder / "part-00000-of-00001");
  EXPECT_EQ(text_of(reader.next().value()), "won");
}

TEST_F(InMemory, AWriterLogsScalarsEmbeddingsAndTraces) {
  SummaryWriter writer(folder);
  writer.add_scalar("loss", 0.5, 1);
  writer.add_embedding("words", {.vectors = Tensor::zeros(DType::Float32, {2, 3})}, 1);
  trace_on();
  const TraceFiles trace = trace_export(writer, "trace", 1);
  writer.close();
  const EventLog log({folder});
  EXPECT_EQ(log.runs().at(0).find("loss")->last.value, 0.5);
  EXPECT_TRUE(is_file(folder / "projector_config.pbtxt"));
  EXPECT_EQ(log.profiles().back().path.parent_path(), trace.xspace.parent_path());
}

TEST(Requests, HaveFreedWhatIsKeptForEachThreadBeforeTheProgramEnds) {
  static std::atomic<int> freed{0};
  struct SlowToFree {
    ~SlowToFree() {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      ++freed;
    }
  };
  for (int count = 0; count < 3; ++count)
    await(in_background([] { thread_local const SlowToFree kept; }));
  join_ending_threads();
  EXPECT_EQ(freed, 3);
}

}  // namespace
}  // namespace tfkeep::test
