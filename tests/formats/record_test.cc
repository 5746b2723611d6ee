#include <gmock/gmock.h>
#include <tfkeep/record_reader.h>
#include <tfkeep/record_salvage.h>
#include <tfkeep/record_writer.h>

#include <fstream>

#include "formats/record/record_frame.h"
#include "tests/support/faulty_files.h"
#include "tests/support/property.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace formats;
using Records = std::vector<std::string>;
using testing::HasSubstr;

std::string file_of(const Records& records, WriteOptions options = {}) {
  const TempFolder folder;
  RecordWriter writer(folder / "data", options);
  for (const std::string& record : records) writer.write(record);
  writer.close();
  return contents_of(folder / "data");
}

struct Reading {
  Records records;
  std::optional<Error> error;
};

/// Reads `content` one record at a time and in parallel, which must agree.
Reading read(const std::string& content) {
  const TempFolder folder;
  put_file(folder / "data", content);
  Reading single;
  Reading parallel;
  try {
    RecordReader reader(folder / "data");
    while (const auto payload = reader.next()) single.records.emplace_back(text_of(*payload));
  } catch (const Error& error) {
    single.error = error;
  }
  try {
    const ScopedThreadCount threads(4);
    RecordReader(folder / "data").read_blocks({}, [&](const RecordBlock& block, std::size_t) {
      EXPECT_EQ(block.first_index, parallel.records.size());
      for (const Bytes payload : block) parallel.records.emplace_back(text_of(payload));
    });
  } catch (const Error& error) {
    parallel.error = error;
  }
  EXPECT_TRUE(single.records == parallel.records);
  EXPECT_STREQ(single.error ? single.error->what() : "",
               parallel.error ? parallel.error->what() : "");
  return single;
}

std::pair<Records, SalvageReport> salvage(const std::string& content) {
  const TempFolder folder;
  put_file(folder / "data", content);
  Records kept;
  const SalvageReport report =
      salvage_records(folder / "data", [&](Bytes payload) { kept.emplace_back(text_of(payload)); });
  return {kept, report};
}

Records random_records(std::mt19937_64& random) {
  static const std::string pool = random_bytes(1 << 20, 1);
  const std::size_t longest = std::size_t{1} << between(random, 6, 20);
  Records records;
  for (std::size_t total = 0; total < 1'500'000; total += records.back().size() + 16) {
    records.push_back(
        pool.substr(between(random, 0, 999), between<std::size_t>(random, 0, longest)));
  }
  return records;
}

TEST(RecordWriter, WritesTensorFlowsBytes) {
  EXPECT_EQ(file_of({from_hex("0a 0c 0a 0a 0a 01 61 12 05 1a 03 0a 01 01"), ""}),
            from_hex("0e 00 00 00 00 00 00 00 c5 e5 69 3f 0a 0c 0a 0a 0a 01 61 12 05 1a 03 0a 01 "
                     "01 39 e8 78 50 00 00 00 00 00 00 00 00 29 03 98 07 d8 ea 82 a2"));
  EXPECT_EQ(file_of({}, {Compression::Zlib}), from_hex("78 9c 03 00 00 00 00 01"));
  EXPECT_EQ(file_of({}, {Compression::Gzip}).size(), 20);
}

TEST(RecordWriter, LeavesNothingUnlessClosedAndReportsAFailedClose) {
  const TempFolder folder;
  RecordWriter(folder / "data").write("abc");
  RecordWriter* failing = nullptr;
  const FaultyFiles files([&](const FileCall& call) {
    if (failing != nullptr && call.name == "sync") fail_call(call);
  });
  RecordWriter writer(folder / "data");
  failing = &writer;
  EXPECT_EQ(error_from([&] { writer.close(); }).code(), ErrorCode::Io);
  EXPECT_THAT(folder.names(), testing::IsEmpty());
}

TEST(RecordReader, ReadsWhatWasWrittenAtAnySizeAndCompression) {
  for_seeds(12, [](std::mt19937_64& random) {
    const Records records = random_records(random);
    const Reading reading = read(
        file_of(records, {static_cast<Compression>(between(random, 0, 2)), between(random, 1, 4)}));
    EXPECT_FALSE(reading.error);
    EXPECT_TRUE(reading.records == records);
  });
}

TEST(RecordReader, IsNotFooledByALengthThatLooksLikeCompression) {
  for (const std::size_t size : {559'903, 40'056}) {
    const Records records{std::string(size, 'x')};
    EXPECT_TRUE(read(file_of(records)).records == records);
  }
}

TEST(RecordReader, ReadsEveryMemberOfAJoinedFile) {
  for (const Compression kind : {Compression::Gzip, Compression::Zlib}) {
    const Reading reading = read(file_of({"a"}, {kind}) + file_of({}, {kind}) +
                                 file_of({"b"}, {kind}) + std::string(9, '\0'));
    EXPECT_EQ(reading.records, (Records{"a", "b"}));
    EXPECT_FALSE(reading.error);
  }
}

TEST(RecordReader, SaysWhatAFileIsWhenTheOptionContradictsIt) {
  const TempFolder folder;
  put_file(folder / "data", file_of({"a"}, {Compression::Gzip}));
  EXPECT_THAT(error_from([&] { RecordReader(folder / "data", {Compression::Zlib}); }).what(),
              HasSubstr("the content shows \"gzip\""));
  EXPECT_EQ(read("id,name,label\n1,a,0\n").error->code(), ErrorCode::WrongKind);
  EXPECT_EQ(read("hello\n").error->code(), ErrorCode::WrongKind);
}

TEST(RecordReader, BlamesTheRecordThatHoldsAFlippedBit) {
  for_seeds(20, [](std::mt19937_64& random) {
    Records records = random_records(random);
    const auto victim = between<std::size_t>(random, 0, records.size() - 1);
    std::size_t start = 0;
    for (std::size_t index = 0; index < victim; ++index) start += records[index].size() + 16;
    const std::size_t size = records[victim].size() + 16;
    const std::string damaged = flip_bit(
        file_of(records), start + between<std::size_t>(random, 0, random() % 2 ? 11 : size - 1));

    const Reading reading = read(damaged);
    EXPECT_EQ(reading.records.size(), victim);
    EXPECT_EQ(reading.error->code(), ErrorCode::Corrupt);
    EXPECT_EQ(reading.error->offset(), start);
    const auto [kept, report] = salvage(damaged);
    records.erase(records.begin() + static_cast<std::ptrdiff_t>(victim));
    EXPECT_TRUE(kept == records);
    EXPECT_EQ(report.skipped_bytes, size);
    EXPECT_EQ(report.damage.at(0).offset, start);
  });
}

TEST(RecordReader, ResumesAFileThatGrowsByteByByte) {
  for (const Compression kind : {Compression::None, Compression::Gzip}) {
    const Records records{"abc", "", "defgh"};
    const TempFolder folder;
    std::ofstream file(folder / "data");
    RecordReader reader(folder / "data");
    Records seen;
    int clean_ends = 0;
    for (const char byte : file_of(records, {kind})) {
      file.put(byte).flush();
      try {
        while (const auto payload = reader.next()) seen.emplace_back(text_of(*payload));
        ++clean_ends;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::Truncated) << error.what();
      }
    }
    EXPECT_EQ(seen, records);
    EXPECT_EQ(clean_ends, kind == Compression::None ? 3 : 1);
  }
}

TEST(Salvage, DoesNotTakeFramesInsideADamagedRecordForRecords) {
  const std::string file = file_of({"a", file_of({"inner", "frames"}) + "!", "b"});
  for (const std::size_t flipped : {17, 26, 72}) {
    EXPECT_EQ(salvage(flip_bit(file, flipped)).first, (Records{"a", "b"}));
  }
}

TEST(Salvage, FindsRecordsAppendedAfterATornOne) {
  const std::string torn = file_of({"a", std::string(30, 'x')}).substr(0, 40);
  const auto [kept, report] = salvage(torn + file_of({"b", "c"}) + torn.substr(0, 5));
  EXPECT_EQ(kept, (Records{"a", "b", "c"}));
  ASSERT_EQ(report.damage.size(), 2);
  EXPECT_FALSE(report.damage[0].is_unfinished_tail);
  EXPECT_TRUE(report.damage[1].is_unfinished_tail);
  EXPECT_EQ(report.skipped_bytes, 23 + 5);
}

TEST(Salvage, StepsOverARecordWhoseHeaderHasAnyOneWrongByte) {
  const std::string file = file_of({"a", file_of({"inner"}) + "!", "b"});
  for (std::size_t at = 17; at < 17 + frame_header_size; ++at) {
    for (const char change : {'\x01', '\x5a', '\xff'}) {
      std::string damaged = file;
      damaged[at] = static_cast<char>(damaged[at] ^ change);
      EXPECT_EQ(salvage(damaged).first, (Records{"a", "b"})) << at;
    }
  }
}

TEST(Salvage, GoesOnAtTheNextFlushOfACompressedFile) {
  Records records;
  for (int index = 0; index < 4000; ++index)
    records.push_back(random_bytes(500, index) + std::string(484, 'x'));
  for (const Compression kind : {Compression::Gzip, Compression::Zlib}) {
    for (const int level : {1, 6}) {
      // The second megabyte now starts with a block of the reserved type.
      std::string file = file_of(records, {kind, level});
      file.at(file.find(from_hex("00 00 ff ff"), 400'000) + 4) = '\x06';
      const auto [kept, report] = salvage(file);
      Records expected = records;
      expected.erase(expected.begin() + (1 << 20) / 1000, expected.begin() + (2 << 20) / 1000 + 1);
      EXPECT_TRUE(kept == expected) << kept.size();
      ASSERT_EQ(report.damage.size(), 1);
      EXPECT_THAT(report.damage[0].cause, HasSubstr("bytes of it cannot be inflated"));
    }
  }
}

TEST(Salvage, GoesOnAtTheNextGzipMemberAndReportsOneThatIsLostWhole) {
  const std::string member = contents_of(testdata("records/examples.tfrecord.gz"));
  std::string no_block = member;
  no_block[10] = '\x07';
  const std::pair<std::string, std::size_t> cases[] = {
      {no_block, 6}, {flip_bit(member, 0), 6}, {flip_bit(member, member.size() - 8), 9}};
  for (const auto& [damaged, count] : cases) {
    const auto [kept, report] = salvage(std::string(member).append(damaged).append(member));
    EXPECT_EQ(kept.size(), count);
    EXPECT_EQ(report.damage_count, 1);
  }
}

TEST(Salvage, GetsThroughOverlappingFalseFrames) {
  std::string header(frame_header_size, '\0');
  store_frame_header(reinterpret_cast<std::byte*>(header.data()), 2'000'001);
  std::string file;
  while (file.size() < 3'000'000) file += header;
  EXPECT_EQ(salvage(file + file_of({"a"})).first, Records{"a"});
}

}  // namespace
}  // namespace tfkeep::test
