// Every cut and every flipped bit of small files that TensorFlow and NumPy wrote is either reported
// or changes nothing. tests/tensor_bundle/damage_test.cc does the same to checkpoints.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <tfkeep/dataset.h>
#include <tfkeep/event_log.h>
#include <tfkeep/log_repair.h>
#include <tfkeep/record_salvage.h>
#include <tfkeep/tensor_files.h>

#include <algorithm>
#include <set>

#include "formats/record/record_frame.h"
#include "tests/fuzz/target.h"
#include "tests/support/property.h"

namespace tfkeep::fuzz {
namespace {

using namespace formats;
using test::TempFolder;
using test::testdata;

/// Calls `check` with each damaged form of `original` at `path`, and its size if it is a cut one.
void sweep(const Path& original, const Path& path,
           const std::function<void(std::optional<std::size_t> cut)>& check, std::size_t step = 1) {
  const std::string content = test::contents_of(original);
  std::size_t damages = 0;
  for (std::size_t at = 0; at < content.size() && !testing::Test::HasFailure(); at += step) {
    SCOPED_TRACE(fmt::format("byte {} of {}", at, original.native()));
    if (test::is_in_sample(damages++)) {
      test::put_file(path, content.substr(0, at));
      check(at);
    }
    for (int bit = 0; bit < 8; ++bit) {
      if (!test::is_in_sample(damages++)) continue;
      test::put_file(path, test::flip_bit(content, at, bit));
      check(std::nullopt);
    }
  }
}

/// Where a cut leaves a whole, shorter file, which no reader can tell from a sound one.
std::set<std::optional<std::size_t>> boundaries_of(const Path& file) {
  std::set<std::optional<std::size_t>> boundaries{0};
  if (RecordReader(file).compression() != Compression::None) return boundaries;
  for (const std::string& payload : payloads_in(file))
    boundaries.insert(**boundaries.rbegin() + payload.size() + frame_overhead);
  return boundaries;
}

bool starts_with(const Strings& all, const Strings& start) {
  return std::ranges::mismatch(start, all).in1 == start.end();
}

TEST(EveryCutAndFlippedBit, OfARecordFileIsReportedOrChangesNothing) {
  for (const char* name : {"examples.tfrecord", "examples.tfrecord.gz", "examples.tfrecord.zz"}) {
    const Path original = testdata("records") / name;
    const Strings sound = payloads_in(original);
    ASSERT_EQ(sound.size(), 3);
    const auto boundaries = boundaries_of(original);
    const TempFolder folder;
    sweep(original, folder / name, [&](std::optional<std::size_t> cut) {
      Strings read;
      const bool is_reported = refusal_of([&] {
                                 RecordReader reader(folder / name);
                                 while (const auto payload = reader.next())
                                   read.emplace_back(text_of(*payload));
                               }).has_value();
      EXPECT_TRUE(starts_with(sound, read));
      EXPECT_TRUE(cut ? is_reported != boundaries.contains(cut) : is_reported || read == sound);
      EXPECT_EQ(verify_records(Dataset({folder / name})).at(0).fault.has_value(), is_reported);
      const SalvageReport report = salvage_records(folder / name, [&](Bytes payload) {
        EXPECT_EQ(std::ranges::count(sound, text_of(payload)), 1);
      });
      EXPECT_EQ(report.damage_count != 0, is_reported);
      const bool is_plain_flip = !cut && boundaries.size() > 1;
      EXPECT_GE(report.records, is_plain_flip ? 2 : read.size());
    });
  }
}

TEST(EveryCutAndFlippedBit, OfALogIsReported) {
  const Path original = testdata("events/version-2/events.out.tfevents.1");
  const auto boundaries = boundaries_of(original);
  const TempFolder folder;
  sweep(original, folder / original.filename(), [&](std::optional<std::size_t> cut) {
    const EventFileCheck check = verify_log({folder.path()}).at(0);
    std::size_t notes = 0;
    const auto refusal = refusal_of([&] { notes = EventLog(folder.path()).notes().size(); });
    if (!cut) {
      EXPECT_TRUE(refusal);
      EXPECT_EQ(check.fault_count, 1);
      EXPECT_EQ(check.events, boundaries.size() - 2);
      return;
    }
    // A writer may yet finish the file, so this is no error.
    const auto whole = std::prev(boundaries.upper_bound(cut));
    EXPECT_TRUE(refusal ? *whole == 0 : notes == (*whole == cut ? 0 : 1));
    EXPECT_EQ(check.unfinished_bytes, *cut - **whole);
    EXPECT_EQ(check.events, std::distance(boundaries.begin(), whole));
  });
}

std::string everything_in(const Path& path) {
  std::string all;
  for (const auto& [name, tensor] : open_tensors(path)->read_all()) {
    all += name + std::string(dtype_name(tensor.dtype())) + tensor.shape().to_string();
    all += tensor.holds_strings() ? joined({tensor.strings().begin(), tensor.strings().end()})
                                  : std::string(text_of(tensor.bytes()));
  }
  return all;
}

TEST(EveryCutAndFlippedBit, OfAnArchiveOfTensorsIsReportedOrChangesNothing) {
  for (const char* file : {"arrays/plain.npz", "arrays/deflated.npz", "weights/state.pt"}) {
    const std::string sound = everything_in(testdata(file));
    const TempFolder folder;
    const Path name = Path(file).filename();
    sweep(
        testdata(file), folder / name,
        [&](std::optional<std::size_t> cut) {
          const auto refusal = refusal_of([&] { EXPECT_EQ(everything_in(folder / name), sound); });
          EXPECT_TRUE(refusal || !cut);
          bool verifies = false;
          refusal_of([&] { verifies = verify_tensors(folder / name).damage.empty(); });
          EXPECT_NE(verifies, refusal.has_value());
        },
        name.extension() == ".pt" ? 11 : 1);  // Most of that file is padding.
  }
}

}  // namespace
}  // namespace tfkeep::fuzz
