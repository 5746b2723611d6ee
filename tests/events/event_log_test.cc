#include <tfkeep/log_convert.h>
#include <tfkeep/log_export.h>
#include <tfkeep/log_follower.h>
#include <tfkeep/log_plot.h>
#include <tfkeep/log_repair.h>
#include <tfkeep/record_reader.h>

#include <cmath>
#include <fstream>

#include "events/read/event_decoder.h"
#include "events/tools/step_sorter.h"
#include "storage/store.h"
#include "tests/events/support.h"
#include "tests/support/faulty_files.h"
#include "tests/support/property.h"

namespace tfkeep::test {
namespace {

using namespace storage;
using namespace events;
using testing::ElementsAre;
using testing::Field;

std::filesystem::path file_from_tensorflow(const std::string& version) {
  return testdata("events/version-" + version + "/events.out.tfevents.1");
}

Tensor first_tensor(const std::filesystem::path& path, const std::string& tag) {
  const EventLog log(path, {.filter = {.tags = {tag}}});
  std::vector<Tensor> tensors;
  log.read(log.run("."), [&](const LogValue& value, auto&) { tensors.push_back(value.tensor()); });
  return tensors.at(0);
}

TEST(EventLog, ReadsWhatTensorFlow2Wrote) {
  const EventLog log(file_from_tensorflow("2"));
  const tfkeep::Run& run = log.run(".");
  EXPECT_EQ(run.hparams, (HParams{{"rate", 0.01}, {"optimizer", "adam"}, {"bias", true}}));
  EXPECT_EQ(run.find("loss")->lowest.value, 0.125);
  EXPECT_EQ(run.find("loss")->highest.step, 0);
  EXPECT_TRUE(std::isnan(log.scalars(".", "loss").at(2).value));
  EXPECT_EQ(run.find("float64")->last.value, 100.1);
  EXPECT_EQ(run.find("float16")->last.value, 100.125);
  EXPECT_EQ(run.find("int64")->last.value, 100);
  EXPECT_EQ(run.find("int64")->last.step, std::int64_t{1} << 40);
  const Tensor histogram = first_tensor(file_from_tensorflow("2"), "weights");
  EXPECT_TRUE(std::ranges::equal(histogram.values<double>(), std::array{1, 3, 3, 3, 5, 1}));
}

TEST(EventLog, ReadsWhatTensorFlow1WroteAndHonoursItsRestart) {
  const EventLog log(file_from_tensorflow("1"));
  std::vector<double> values;
  for (const LogPoint& point : log.scalars(".", "loss")) values.push_back(point.value);
  EXPECT_THAT(values, ElementsAre(0, 1, 2, 33, 34));
  EXPECT_EQ(log.run(".").discarded, 3);
  const Tensor histogram = first_tensor(file_from_tensorflow("1"), "weights");
  const auto rows = histogram.values<double>();
  EXPECT_THAT(std::vector({rows[0], rows[2], rows[5], rows[7], rows[8]}),
              ElementsAre(1, 2, 0, 3, 1));
  EXPECT_EQ(first_tensor(file_from_tensorflow("1"), "picture/image").strings()[0], "3");
}

TEST(EventLog, BlamesTheRecordOfAnyFlippedBit) {
  const std::string sound = contents_of(file_from_tensorflow("2"));
  std::vector<std::uint64_t> starts;
  RecordReader reader(file_from_tensorflow("2"));
  do starts.push_back(reader.offset());
  while (reader.next());
  const TempFolder folder;
  for (std::size_t byte = 0; byte < sound.size(); byte += 3) {
    put_file(folder / "tfevents", flip_bit(sound, byte, static_cast<int>(byte % 8)));
    const Error error = error_from([&] { EventLog{folder.path()}; });
    ASSERT_EQ(error.offset(), *(std::ranges::upper_bound(starts, byte) - 1)) << byte;
    const EventLog salvaged(folder.path(), {.skip_damage = true});
    ASSERT_EQ(salvaged.run(".").files[0].records, reader.count() - 1) << byte;
  }
}

TEST(LogFollower, GivesEachValueOnceHoweverTheBytesArrive) {
  const std::string bytes = contents_of(file_from_tensorflow("2"));
  std::vector<std::string> expected;
  const EventLog whole(file_from_tensorflow("2"));
  whole.read(whole.run("."),
             [&](const LogValue& value, auto&) { expected.emplace_back(value.message); });
  ASSERT_EQ(expected.size(), 12);
  for_seeds(5, [&](std::mt19937_64& random) {
    const TempFolder folder;
    LogFollower follower({folder.path()});
    std::vector<std::string> seen;
    std::ofstream file(folder / "tfevents", std::ios::binary);
    for (std::size_t at = 0, size = 0; at < bytes.size(); at += size) {
      size = between<std::size_t>(random, 0, 20);
      file << bytes.substr(at, size) << std::flush;
      follower.poll([&](auto&, const LogValue& value) { seen.emplace_back(value.message); });
    }
    EXPECT_EQ(seen, expected);
  });
}

TEST(LogFollower, OutlivesAFileOrFolderThatIsReplaced) {
  const TempFolder folder;
  const auto log = [&](int first, int end) {
    SummaryWriter writer(folder / "runs", {.file_name = "tfevents"});
    log_steps(writer, "x", first, end);
  };
  log(0, 2);
  LogFollower follower({folder / "runs"});
  const auto news = [&] {
    std::vector<std::int64_t> steps;
    follower.poll([&](auto&, const LogValue& value) { steps.push_back(value.step); });
    return steps;
  };
  EXPECT_THAT(news(), ElementsAre(0, 1));
  std::filesystem::remove_all(folder / "runs");
  EXPECT_THAT(news(), ElementsAre());
  log(1, 4);
  EXPECT_THAT(news(), ElementsAre(1, 2, 3));

  const std::string longer = contents_of(folder / "runs/tfevents");
  for (const std::size_t size : {longer.size(), longer.size() + 1}) {  // As rsync would.
    put_file(folder / "copy", (longer + '\0').substr(0, size));
    std::filesystem::rename(folder / "copy", folder / "runs/tfevents");
    EXPECT_THAT(news(), ElementsAre());
  }

  put_file(folder / "runs/tfevents", longer + std::string(99, '\0'));
  EXPECT_EQ(error_from(news).code(), ErrorCode::Corrupt);
  std::filesystem::remove(folder / "runs/tfevents");
  log(7, 8);
  EXPECT_THAT(news(), ElementsAre(7));
  EXPECT_EQ(error_from([&] { LogFollower({folder / "typo"}).poll({}); }).code(),
            ErrorCode::NotFound);
}

TEST(EventLog, RefusesAFileThatWasReplacedSince) {
  const TempFolder folder;
  const auto log_tag = [&](const char* tag) {
    SummaryWriter writer(folder.path(), {.file_name = "tfevents"});
    log_steps(writer, tag, 0, 10);
  };
  log_tag("x");
  const EventLog log(folder.path());
  std::filesystem::remove(folder / "tfevents");
  log_tag("y");
  EXPECT_EQ(error_from([&] { std::ignore = log.scalars(".", "x"); }).code(), ErrorCode::Truncated);
}

TEST(EventLog, InterleavesLongFilesOnAnyNumberOfThreads) {
  const TempFolder folder;
  constexpr int writer_count = 3, step_count = 60'000;
  {
    std::vector<SummaryWriter> writers;
    writers.reserve(writer_count);
    for (int i = 0; i < writer_count; ++i) writers.emplace_back(folder.path());
    writers[1].add_text("longer than a buffer", std::string(300'000, 'a'), Moment(1, 1));
    for (int step = 0; step < step_count; ++step)
      writers[step * 7 / 5 % writer_count].add_scalar("x", step, Moment(step, step));
  }
  std::string first_table;
  for (const std::size_t threads : {1, 5}) {
    const ScopedThreadCount scope(threads);
    EXPECT_EQ(steps_in(folder.path(), "x"), steps_below(step_count));
    export_scalars(EventLog(folder.path()), folder / "table.csv", {.replace = true});
    if (first_table.empty()) first_table = contents_of(folder / "table.csv");
    EXPECT_TRUE(contents_of(folder / "table.csv") == first_table);
  }
}

TEST(EventDecoder, TakesOrRefusesAnyBytes) {
  std::vector<std::string> events;
  for (const char* version : {"1", "2"}) {
    RecordReader reader(file_from_tensorflow(version));
    while (const auto payload = reader.next()) events.emplace_back(text_of(*payload));
  }
  int refused = 0;
  for_seeds(20'000, [&](std::mt19937_64& random) {
    std::string event = events[random() % events.size()];
    event[random() % event.size()] = static_cast<char>(random());
    if (random() % 4 == 0) event.resize(random() % event.size());
    const auto decode = [](const std::string& bytes) {
      std::string seen;
      EventDecoder().decode(bytes_of(bytes), [&](const LogValue& value) {
        seen +=
            testing::PrintToString(std::tuple(value.tag, value.step, value.wall_time, value.value));
        seen += value.tensor().shape().to_string();
        decode_hparams(value.metadata);
      });
      return seen;
    };
    std::string seen;
    try {
      seen = decode(event);
    } catch (const Error&) {
      ++refused;
      return;
    }
    // An unknown field changes nothing, but rules out the shortcut for plain scalars.
    EXPECT_EQ(decode(event + "\x78\x01"), seen);
  });
  EXPECT_GT(refused, 2000);
  EXPECT_LT(refused, 18'000);
}

TEST(EventLog, AgreesWithAListOfPointsThroughRestartsOnAnyNumberOfThreads) {
  for_seeds(4, [](std::mt19937_64& random) {
    const TempFolder folder;
    std::vector<std::pair<std::int64_t, double>> kept;
    for (int file = 0; file < 3; ++file) {
      std::int64_t step = between(random, 0, 10'000);
      const bool resumes = random() % 3 != 0;
      if (resumes) std::erase_if(kept, [&](const auto& point) { return point.first >= step; });
      SummaryWriter writer(folder.path(),
                           {.resume_step = resumes ? std::optional(step) : std::nullopt});
      for (int i = 0; i < 20'000; ++i, step += between(random, -1, 2)) {
        writer.add_scalar("x", kept.emplace_back(step, between(random, 0, 500)).second, step);
      }
    }
    const auto value_of = [](const auto& point) { return point.second; };
    std::string first_table;
    for (const std::size_t threads : {1, 5}) {
      const ScopedThreadCount scope(threads);
      const EventLog log(folder.path());
      const Series& series = *log.run(".").find("x");
      EXPECT_EQ(series.points, kept.size());
      EXPECT_EQ(series.last.step, kept.back().first);
      EXPECT_EQ(series.lowest.step, std::ranges::min_element(kept, {}, value_of)->first);
      EXPECT_EQ(series.highest.step, std::ranges::max_element(kept, {}, value_of)->first);
      EXPECT_TRUE(std::ranges::equal(log.scalars(".", "x"), kept, {}, &LogPoint::value, value_of));
      export_scalars(log, folder / "table.csv", {.replace = true});
      if (first_table.empty()) first_table = contents_of(folder / "table.csv");
      EXPECT_TRUE(contents_of(folder / "table.csv") == first_table);
    }
  });
}

TEST(EventLog, StaysAsItWasWhileItsFileGrows) {
  const TempFolder folder;
  SummaryWriter writer(folder.path());
  log_steps(writer, "x", 0, 10);
  writer.flush();
  const EventLog log(folder.path());
  log_steps(writer, "x", 10, 20);
  writer.close();
  EXPECT_EQ(log.scalars(".", "x").size(), 10);
  std::filesystem::resize_file(writer.path(), 100);
  EXPECT_EQ(error_from([&] { std::ignore = log.scalars(".", "x"); }).code(), ErrorCode::Truncated);
}

TEST(StepSorter, SortsStablyWhateverSpillsToDisk) {
  for_seeds(30, [](std::mt19937_64& random) {
    StepSorter sorter(between<std::size_t>(random, 1, 300));
    std::vector<std::pair<std::int64_t, std::uint32_t>> expected;
    std::vector<std::pair<std::int64_t, std::uint32_t>> sorted;
    for (std::uint32_t i = 0, count = between(random, 0, 600); i < count; ++i) {
      sorter.add({.step = expected.emplace_back(between(random, -20, 20), i).first, .column = i});
    }
    std::ranges::sort(expected);
    sorter.drain([&](const auto& point) { sorted.emplace_back(point.step, point.column); });
    EXPECT_EQ(sorted, expected);
  });
}

TEST(Plot, SmoothsAsTensorBoardDoesAndKeepsEverySpike) {
  const TempFolder folder;
  SummaryWriter writer(folder.path());
  for (int step = 0; step < 50'000; ++step) writer.add_scalar("long", step == 12'345 ? 9 : 1, step);
  for (const double value : {1.0, double{NAN}, 4.0}) writer.add_scalar("short", value, 0);
  writer.close();
  const EventLog log(folder.path());
  const Plot spiked = plot_scalars(log).front();
  EXPECT_LT(spiked.curves[0].points.size(), 1100);
  EXPECT_EQ(std::ranges::max(spiked.curves[0].points, {}, &Plot::Point::y).x, 12'345);
  EXPECT_EQ(spiked.x.high, 49'999);
  const Plot smoothed = plot_scalars(log, {.smoothing = 0.5}).back();
  EXPECT_THAT(smoothed.curves[0].points,
              ElementsAre(Field(&Plot::Point::y, 1), Field(&Plot::Point::y, 3)));
  EXPECT_EQ(smoothed.remarks, "smoothed 0.5, 1 value not finite");
}

TEST(OutputFolder, IsWholeOrAbsentWhicheverWriteFails) {
  const std::filesystem::path input = testdata("events");
  const std::function<void(const std::filesystem::path&)> jobs[] = {
      [&](auto& output) { convert_log({input}, output); },
      [&](auto& output) { reduce_log({input}, output); },
      [&](auto& output) { extract_files({input}, output, {.filter = {.plugins = {"audio"}}}); },
      [&](auto& output) { repair_log(input, output); }};
  for (const auto& job : jobs) {
    const TempFolder whole;
    job(whole / "out");
    for (int failing = 0;; ++failing) {
      const TempFolder folder;
      const bool failed = run_with_failing_call(failing, [&] { job(folder / "out"); });
      // What failed may have been the clearing up after the rename.
      if (is_folder(folder / "out")) clear_killed_writes(folder.path());
      if (!folder.names().empty()) {
        ASSERT_EQ(folder.names(), whole.names()) << "call " << failing;
      }
      if (!failed) break;
    }
  }
}

}  // namespace
}  // namespace tfkeep::test
