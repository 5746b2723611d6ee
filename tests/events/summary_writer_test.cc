#include <tfkeep/trace_export.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "base/clock.h"
#include "tests/events/support.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// "run tag@step" for each value.
std::vector<std::string> outline_of(const std::filesystem::path& folder) {
  std::vector<std::string> lines;
  const EventLog log(folder);
  for (const Run& run : log.runs()) {
    log.read(run, [&](const LogValue& value, const Series&) {
      lines.push_back(run.name + " " + std::string(value.tag) + "@" + std::to_string(value.step));
    });
  }
  return lines;
}

TEST(SummaryWriter, KeepsEveryThreadsEventsInOrderThroughASmallQueue) {
  for (const std::size_t queue_bytes :
       {std::size_t{0}, std::size_t{50'000}, std::size_t{8} << 20}) {
    const TempFolder folder;
    const int count = queue_bytes == 0 ? 100 : 50'000;
    SummaryWriter writer(folder.path(), {.queue_bytes = queue_bytes});
    {
      std::vector<std::jthread> threads;
      for (const char* tag : {"a", "bb", "ccc"}) {
        threads.emplace_back([&, tag] { log_steps(writer, tag, 0, count); });
      }
      writer.add_text("large", std::string(5'000'000, 'x'), 0);
      writer.flush();
    }
    writer.close();
    for (const char* tag : {"a", "bb", "ccc"}) {
      EXPECT_EQ(steps_in(folder.path(), tag), steps_below(count));
    }
  }
}

TEST(SummaryWriter, StampsEachEventWithTheTimeOfItsCall) {
  const TempFolder folder;
  SummaryWriter writer(folder.path());
  std::vector<double> times{unix_seconds_now()};
  for (int step = 0; step < 3; ++step) {
    writer.add_scalar("x", 0, step);
    times.push_back(unix_seconds_now());
    std::this_thread::sleep_for(std::chrono::milliseconds(60));
    times.push_back(unix_seconds_now());
  }
  writer.close();
  for (const LogPoint& point : EventLog(folder.path()).scalars(".", "x")) {
    EXPECT_GT(point.wall_time, times[2 * point.step] - 0.025);
    EXPECT_LT(point.wall_time, times[2 * point.step + 1] + 0.025);
  }
}

TEST(SummaryWriter, RefusesAFileNameThatTensorBoardWouldIgnore) {
  const TempFolder folder;
  for (const SummaryWriterOptions& options : {SummaryWriterOptions{.file_name = "log.pb"},
                                              {.file_name = "../tfevents"},
                                              {.file_suffix = ".profile-empty"}}) {
    EXPECT_THAT(error_from([&] { SummaryWriter(folder / "run", options); }).what(),
                HasSubstr("TensorBoard would ignore"));
  }
  EXPECT_THAT(folder.names(), ElementsAre());
  EXPECT_THAT(SummaryWriter(folder / "log.pb").path().filename().string(), HasSubstr("tfevents"));
}

TEST(SummaryWriter, NeverTouchesAnEarlierFileAndSortsAfterIt) {
  const TempFolder folder;
  const SummaryWriterOptions from_the_future{.file_name = "events.out.tfevents.4000000000.zz"};
  for (int first = 0; first < 120; first += 10) {
    SummaryWriter writer(folder.path(), first == 20 ? from_the_future : SummaryWriterOptions{});
    log_steps(writer, "x", first, first + 10);
  }
  EXPECT_EQ(error_from([&] { SummaryWriter(folder.path(), from_the_future); }).code(),
            ErrorCode::AlreadyExists);
  EXPECT_EQ(steps_in(folder.path(), "x"), steps_below(120));
}

TEST(SummaryWriter, SharesAFolderWithOtherWriters) {
  const TempFolder folder;
  {
    std::vector<std::jthread> threads;
    for (const char* tag : {"a", "b"}) {
      threads.emplace_back([&, tag] {
        SummaryWriter writer(folder.path());
        log_steps(writer, tag, 0, 100);
      });
    }
  }
  EXPECT_EQ(steps_in(folder.path(), "a"), steps_below(100));
  EXPECT_EQ(steps_in(folder.path(), "b"), steps_below(100));
}

TEST(SummaryWriter, DiscardsTheStepsAfterACheckpointInEveryRunOfAGroup) {
  const TempFolder folder;
  for (const std::optional<std::int64_t> resume_step : {std::optional<std::int64_t>(), {1}}) {
    SummaryWriter writer(folder.path(), {.resume_step = resume_step});
    for (auto step = resume_step.value_or(0); step < (resume_step ? 2 : 4); ++step) {
      writer.add_scalars("a/b", {{"../c", 1}}, step);
      writer.add_scalar("x", 1, step);
    }
  }
  EXPECT_THAT(outline_of(folder.path()),
              ElementsAre(". x@0", ". x@1", "a_b_..%2Fc a/b@0", "a_b_..%2Fc a/b@1"));
  EXPECT_THAT(steps_in(folder.path(), "x", {.keep_discarded = true}), ElementsAre(0, 1, 2, 3, 1));
}

TEST(SummaryWriter, AppliesTheScopesOfTheCallingThread) {
  const TempFolder folder;
  SummaryWriter writer(folder.path());
  {
    const StepScope step(5);
    const NameScope outer("train");
    {
      const NameScope inner("layer/");
      writer.add_text("named", "");
      writer.write("as given", Tensor::scalar(1.0F), {.plugin = "scalars"});
      std::jthread([&] { writer.add_scalar("other thread", 0, 1); }).join();
    }
    int asked = 0;
    const RecordIf alternately([&] { return ++asked % 2 == 0; });
    for (int i = 0; i < 4; ++i) writer.add_histogram("odd", std::vector{1.0}, i);
    const RecordIf never(false);
    EXPECT_FALSE(writer.write("off", Tensor(), {}));
    const RecordIf always(true);
    writer.add_scalar("innermost", 0);
  }
  EXPECT_THAT(error_from([&] { writer.add_scalar("x", 0); }).what(), HasSubstr("needs a step"));
  writer.close();
  EXPECT_THAT(outline_of(folder.path()),
              ElementsAre(". train/layer/named@5", ". as given@5", ". other thread@1",
                          ". train/odd@1", ". train/odd@3", ". train/innermost@5"));
}

TEST(SummaryWriter, CountsWhatItLeavesOutOrClamps) {
  const TempFolder folder;
  SummaryWriter writer(folder.path());
  const std::vector<float> values{1, 2, NAN, INFINITY};
  EXPECT_EQ(writer.add_histogram("some", values, 0), 2);
  EXPECT_EQ(writer.add_histogram("none", std::span(values).last(2), 0), 2);
  EXPECT_EQ(writer.add_histogram("empty", Tensor::zeros(DType::Int64, {0}), 0), 0);
  EXPECT_EQ(writer.add_pr_curve("curve", values, values, 0), 3);
  EXPECT_EQ(writer.add_image("image", Tensor::view_of(values, Shape{2, 2}), 0), 3);
  EXPECT_EQ(writer.add_audio("audio", Tensor::view_of(values), 8000, 0), 3);
  writer.close();

  const EventLog log(folder.path(), {.filter = {.plugins = {"histograms"}}});
  std::vector<std::vector<double>> ends;
  log.read(log.run("."), [&](const LogValue& value, const Series&) {
    const Tensor tensor = value.tensor();
    const auto rows = tensor.values<double>();
    ends.push_back({rows[0], rows[2], rows[88], rows[89]});
  });
  EXPECT_THAT(ends, ElementsAre(ElementsAre(1, 1, 2, 1), testing::Each(0), testing::Each(0)));
}

TEST(SummaryWriter, StoresAnEncodedImageAsItIs) {
  const TempFolder folder;
  SummaryWriter(folder.path()).add_encoded_image("clip", "GIF89a...", 3, 2, 0);
  const EventLog log(folder.path());
  std::vector<std::string> strings;
  log.read(log.run("."), [&](const LogValue& value, const Series&) {
    const Tensor tensor = value.tensor();
    strings.assign(tensor.strings().begin(), tensor.strings().end());
    strings.emplace_back(value.plugin);
  });
  EXPECT_THAT(strings, ElementsAre("3", "2", "GIF89a...", "images"));
}

TEST(SummaryWriter, RefusesBadArgumentsAndLeavesTheLogAsItWas) {
  const TempFolder folder;
  SummaryWriter writer(folder.path());
  const StepScope step(0);
  writer.add_hparams({{"rate", NAN}});
  writer.add_hparams({{"rate", NAN}});
  const Tensor points = Tensor::zeros(DType::Float32, {2, 3});
  const Tensor far_face = Tensor::copy_of(std::vector{0, 1, 2}, Shape{1, 3});
  const std::vector<float> two(2);
  Graph dangling;
  dangling.add({.name = "a", .inputs = {"a:0", "^b"}});
  const std::pair<const char*, std::function<void()>> cases[] = {
      {"not UTF-8", [&] { writer.add_scalar("a long tag \xff", 0); }},
      {"not UTF-8", [&] { writer.add_histogram("\xc3", two); }},
      {"not UTF-8", [&] { writer.add_text("t", "\xff"); }},
      {"wall time", [&] { writer.add_scalar("t", 0, {0, NAN}); }},
      {"real numbers", [&] { writer.add_histogram("t", Tensor::scalar("text")); }},
      {"one more edge", [&] { writer.add_histogram("t", Histogram{}); }},
      {"such as CHW", [&] { writer.add_image("t", Tensor::zeros(DType::UInt8, {3, 8, 8})); }},
      {"once each", [&] { writer.add_image("t", points, {}, "HH"); }},
      {"are empty", [&] { writer.add_image("t", Tensor::zeros(DType::UInt8, {0, 8})); }},
      {"not those of", [&] { writer.add_encoded_image("t", "BM", 1, 1); }},
      {"32 channels", [&] { writer.add_audio("t", Tensor::zeros(DType::Int16, {1, 99}), 1); }},
      {"0 Hz", [&] { writer.add_audio("t", points, 0); }},
      {"pair up", [&] { writer.add_pr_curve("t", two, {}); }},
      {"[6, thresholds]", [&] { writer.add_pr_curve("t", points); }},
      {"from 0 to 1, not 2", [&] { writer.add_mesh("t", {points, far_face}); }},
      {"1 label for 2 vectors", [&] { writer.add_embedding("t", {points, {{"name", {"a"}}}}); }},
      {"\"^b\"", [&] { writer.add_graph(dangling); }},
      {"other hyperparameters", [&] { writer.add_hparams({{"rate", 1}}); }},
      {"no trace is on", [&] { trace_export(writer, "t"); }}};
  for (const auto& [cause, call] : cases) {
    const Error error = error_from(call);
    EXPECT_EQ(error.code(), ErrorCode::InvalidArgument);
    EXPECT_THAT(error.what(), HasSubstr(cause));
  }
  writer.close();
  EXPECT_THAT(error_from([&] { writer.add_scalar("t", 0); }).what(), HasSubstr("is closed"));
  EXPECT_THAT(error_from([&] { writer.add_scalars("t", {{"a", 0}}); }).what(), HasSubstr("closed"));
  EXPECT_EQ(folder.names().size(), 1);
  EXPECT_EQ(outline_of(folder.path()).size(), 2);
}

TEST(SummaryWriter, KeepsEmbeddingsInsideItsFolderAndEachLabelOnItsLine) {
  const TempFolder folder;
  SummaryWriter writer(folder / "run");
  const Tensor vectors = Tensor::copy_of(std::vector{0.1F, 2.0F}, Shape{2, 1});
  writer.add_embedding("../..", {vectors}, 3);
  writer.add_embedding("../..", {vectors, {{"token", {"a\tb\n", ""}}, {"n", {"1", "2"}}}}, 3);
  EXPECT_EQ(contents_of(folder / "run/00003/%2E.%2F../tensors.tsv"), "0.1\n2\n");
  EXPECT_EQ(contents_of(folder / "run/00003/%2E.%2F../metadata.tsv"),
            "token\tn\na\\tb\\n\t1\n\"\"\t2\n");
  const std::string config = contents_of(folder / "run/projector_config.pbtxt");
  EXPECT_EQ(std::ranges::count(config, '\n'), 1);
  EXPECT_THAT(config, HasSubstr("metadata.tsv"));
}

TEST(TraceExport, StaysOnWithoutAStepAndNeverReplacesAnEarlierTrace) {
  const TempFolder folder;
  SummaryWriter writer(folder.path());
  trace_on();
  EXPECT_EQ(error_from([&] { trace_export(writer, "t"); }).code(), ErrorCode::InvalidArgument);
  for (const char* name : {"", "a:0", "^a", "\xff"}) const TraceSpan span(name);
  const TraceFiles first = trace_export(writer, "t", 0);
  trace_on();
  EXPECT_NE(trace_export(writer, "t", 1).xspace, first.xspace);
  EXPECT_THAT(contents_of(first.chrome_trace), HasSubstr(R"("name":"a:0")"));
}

}  // namespace
}  // namespace tfkeep::test
