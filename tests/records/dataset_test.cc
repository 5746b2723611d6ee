#include <gmock/gmock.h>
#include <tfkeep/convert_records.h>
#include <tfkeep/dataset_schema.h>
#include <tfkeep/record_index.h>

#include <map>

#include "records/batch/arrow_export.h"
#include "records/dataset/shuffler.h"
#include "tests/support/faulty_files.h"
#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using namespace records;
using testing::ElementsAre;
using testing::HasSubstr;
using Length = FeatureSpec::Length;
using Kind = FeatureKind;

Dataset written_by_tensorflow(const std::string& name) {
  return Dataset(testdata("records/" + name));
}

Tensor dense(const std::string& file, const FeatureSpec& spec) {
  return to_dense(ExampleReader(written_by_tensorflow(file), {.spec = {spec}}).next()->columns[0],
                  spec);
}

void write_numbered(const std::filesystem::path& path, std::int64_t first, std::int64_t end) {
  RecordWriter writer(path);
  for (std::int64_t n = first; n < end; ++n) {
    writer.write(
        Example{{{"n", Int64List{n}}, {"pad", BytesList{std::string(n % 7 == 0 ? 2000 : 9, 'x')}}}}
            .serialize());
  }
  writer.close();
}

TEST(Example, IsWhatTensorFlowWrote) {
  for (const std::string suffix : {"", ".gz", ".zz"}) {
    RecordReader reader = written_by_tensorflow("examples.tfrecord" + suffix).open(0);
    EXPECT_EQ(Example::parse(*reader.next()), (Example{{{"id", Int64List{-1}},
                                                        {"name", BytesList{"row 0"}},
                                                        {"pair", FloatList{0.5, -1.25}},
                                                        {"words", BytesList{}}}}));
  }
  EXPECT_EQ((Example{{{"a", Int64List{1}}}}).serialize(),
            from_hex("0a 0c 0a 0a 0a 01 61 12 05 1a 03 0a 01 01"));
}

TEST(ParseSpec, FillsDefaultsAndPadsAsTensorFlowDoes) {
  const Tensor pairs = dense("examples.tfrecord", {"pair", Kind::Float, Length::Fixed, {2, 1}});
  EXPECT_EQ(pairs.shape(), (Shape{3, 2, 1}));
  EXPECT_THAT(pairs.values<float>(), ElementsAre(0.5, -1.25, 1.5, -1.25, 2.5, -1.25));
  for (const std::string fill : {"", "?"}) {
    EXPECT_THAT(
        dense("examples.tfrecord", {"name", Kind::Bytes, Length::Fixed, {}, BytesList{fill}})
            .strings(),
        ElementsAre("row 0", fill, "row 2"));
  }
  EXPECT_THAT(
      dense("examples.tfrecord", {"absent", Kind::Int64, Length::Fixed, {2}, Int64List{4, 5}})
          .values<std::int64_t>(),
      ElementsAre(4, 5, 4, 5, 4, 5));
  EXPECT_THAT(
      dense("examples.tfrecord", {"words", Kind::Bytes, Length::Multiple, {}, BytesList{"-"}})
          .strings(),
      ElementsAre("-", "-", "a", "-", "a", from_hex("ff 00")));
  const Tensor steps =
      dense("sequences.tfrecord", {"xy", Kind::Float, Length::Fixed, {2}, {}, true, true});
  EXPECT_EQ(steps.shape(), (Shape{3, 2, 2}));
  EXPECT_THAT(steps.values<float>(), ElementsAre(0, 0.5, 1, 0.5, 0, 0, 0, 0, 0, 0.5, 0, 0));
}

TEST(ParseSpec, RefusesWhatTensorFlowRefuses) {
  const struct {
    std::string file;
    FeatureSpec spec;
    std::string message;
  } cases[] = {
      {"examples", {"name", Kind::Bytes}, "record 1: feature \"name\" is missing"},
      {"examples", {"words", Kind::Float, Length::Any}, "record 0: feature \"words\" holds bytes"},
      {"examples",
       {"words", Kind::Bytes, Length::Fixed, {}, BytesList{""}},
       "record 0: feature \"words\" has 0 values"},
      {"examples",
       {"words", Kind::Bytes, Length::Multiple, {2}},
       "record 1: feature \"words\" has 1 value"},
      {"examples", {"id", Kind::Int64, Length::Fixed, {}, FloatList{0}}, "default of another kind"},
      {"sequences",
       {"xy", Kind::Float, Length::Fixed, {2}, {}, true},
       "record 1: feature \"xy\" is missing"},
      {"sequences",
       {"xy", Kind::Float, Length::Fixed, {3}, {}, true, true},
       "record 0: feature \"xy\" has 2 values"}};
  for (const auto& row : cases) {
    EXPECT_THAT(error_from([&] { dense(row.file + ".tfrecord", row.spec); }).what(),
                HasSubstr(row.message));
  }
}

TEST(ParseSpec, TheOneInferredParsesEveryRecord) {
  const Dataset dataset = written_by_tensorflow("sequences.tfrecord");
  const Batch batch = *ExampleReader(dataset, {.spec = spec_for(infer_schema(dataset))}).next();
  EXPECT_THAT(batch.at("xy").rows.offsets, ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(batch.at("steps").int64s, ElementsAre(2, 0, 1));
}

TEST(ExampleReader, GivesFullBatchesInOrderAcrossFilesAndThenTheFault) {
  const TempFolder folder;
  write_numbered(folder / "a", 0, 20'050);
  write_numbered(folder / "b.gz", 20'050, 30'000);
  put_file(folder / "c", contents_of(folder / "a").substr(0, 20));
  const ScopedThreadCount threads(3);
  ExampleReader reader(Dataset({folder / "a", folder / "b.gz", folder / "c"}), {.batch_size = 100});
  for (std::int64_t first = 0; first < 30'000; first += 100) {
    const Batch batch = *reader.next();
    ASSERT_EQ(batch.rows, 100);
    ASSERT_EQ(batch.at("n").int64s[0], first);
    ASSERT_EQ(batch.at("n").int64s.back(), first + 99);
  }
  EXPECT_EQ(error_from([&] { (void)reader.next(); }).path(), folder / "c");
}

TEST(ArrowExport, PointsIntoTheBatchAndKeepsItAlive) {
  auto batch =
      std::make_shared<Batch>(*ExampleReader(written_by_tensorflow("examples.tfrecord")).next());
  ArrowOwner<ArrowSchema> schema;
  ArrowOwner<ArrowArray> array;
  export_to_arrow(batch, {}, schema, array);
  EXPECT_EQ(array.children[0]->children[0]->buffers[1], batch->at("id").int64s.data());
  const std::weak_ptr<Batch> watcher = std::exchange(batch, nullptr);
  EXPECT_STREQ(schema.children[0]->name, "id");
  array.reset();
  schema.reset();
  EXPECT_TRUE(watcher.expired());
}

TEST(IndexedRecords, ReadsAnyRecordAndRefusesAStaleIndex) {
  const TempFolder folder;
  write_numbered(folder / "a", 0, 3000);
  write_numbered(folder / "b", 0, 2999);
  write_record_index(folder / "a", folder / "a.idx");
  for (const IndexedRecords& records :
       {IndexedRecords(folder / "a"), IndexedRecords(folder / "a", folder / "a.idx")}) {
    EXPECT_EQ(Example::parse(bytes_of(records.read(2999))).features["n"], Feature(Int64List{2999}));
    EXPECT_EQ(error_from([&] { (void)records.read(3000); }).code(), ErrorCode::InvalidArgument);
  }
  EXPECT_EQ(error_from([&] { IndexedRecords(folder / "b", folder / "a.idx"); }).code(),
            ErrorCode::Corrupt);

  put_file(folder / "a", flip_bit(contents_of(folder / "a"), 20));
  const IndexedRecords damaged(folder / "a", folder / "a.idx");
  EXPECT_EQ(error_from([&] { (void)damaged.read(0); }).code(), ErrorCode::Corrupt);
}

TEST(Shuffler, GivesOneOrderHoweverLittleMemoryItHas) {
  const TempFolder folder;
  write_numbered(folder / "a", 0, 3000);
  const IndexedRecords records(folder / "a");
  std::vector<std::string> expected;
  for (const std::uint64_t index : shuffled_order(records.size(), 7))
    expected.push_back(records.read(index));
  std::vector<std::string> found;
  read_shuffled(Dataset(folder / "a"), 7,
                [&](Bytes payload) { found.emplace_back(text_of(payload)); });
  EXPECT_TRUE(found == expected);

  Shuffler shuffler(7, folder.path(), 10'000);
  RecordReader reader(folder / "a");
  while (const auto block = reader.next_block()) shuffler.add(*block);
  found.clear();
  shuffler.drain([&](const RecordBlock& record) { found.emplace_back(text_of(*record.begin())); });
  EXPECT_TRUE(found == expected);
  EXPECT_THAT(folder.names(), ElementsAre("a"));
}

TEST(RecordFile, IsToldFromOthersAndSummarizedByItsStart) {
  const TempFolder folder;
  write_numbered(folder / "a", 0, 20'000);
  put_file(folder / "text", "x^2,y\n1,2\n3,4\n");
  EXPECT_FALSE(is_record_file(folder / "text"));
  EXPECT_TRUE(is_record_file(folder / "a"));
  const RecordFileSummary large = summarize_record_file(folder / "a");
  EXPECT_FALSE(large.is_exact);
  EXPECT_NEAR(static_cast<double>(large.records), 20'000, 500);
  const RecordFileSummary small = summarize_record_file(testdata("records/examples.tfrecord.gz"));
  EXPECT_TRUE(small.is_exact && small.records == 3 && small.schema->features.size() == 4);
}

TEST(ConvertRecords, LeavesTheOldSetOrTheNewWhicheverCallFails) {
  const auto snapshot = [](const TempFolder& folder) {
    std::map<std::string, std::string> files;
    for (const std::string& name : folder.names()) files[name] = contents_of(folder / name);
    return files;
  };
  const auto convert = [](const TempFolder& folder, const std::string& input,
                          std::uint64_t shards) {
    convert_records({testdata("records/" + input)}, folder / "d",
                    {.write = {.replace = true}, .shards = shards});
  };
  const TempFolder finished;
  convert(finished, "sequences.tfrecord", 2);
  for (const std::uint64_t old_shards : {2, 3}) {
    for (int failing = 0;; ++failing) {
      const TempFolder folder;
      convert(folder, "examples.tfrecord", old_shards);
      const auto before = snapshot(folder);
      bool threw = true;
      if (!run_with_failing_call(failing, [&] {
            convert(folder, "sequences.tfrecord", 2);
            threw = false;
          })) {
        break;
      }
      auto after = snapshot(folder);
      // Only a removal that itself failed may leave a hidden file.
      if (!threw)
        std::erase_if(after, [](const auto& file) { return file.first.starts_with('.'); });
      ASSERT_TRUE(after == snapshot(finished) || (threw && after == before)) << failing;
    }
  }
}

}  // namespace
}  // namespace tfkeep::test
