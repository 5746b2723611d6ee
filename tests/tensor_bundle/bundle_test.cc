#include <gmock/gmock.h>
#include <sys/mman.h>
#include <tfkeep/bundle_writer.h>
#include <tfkeep/checkpoint_reader.h>

#include <cstring>

#include "formats/sorted_table/sorted_table.h"
#include "tests/support/property.h"
#include "tests/support/support.h"
#include "tests/tensor_bundle/tensors.h"

namespace tfkeep::test {
namespace {

using namespace formats;
using testing::ElementsAre;
using testing::HasSubstr;

Tensor random_tensor(std::mt19937_64& random, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::uninitialized(dtype, shape);
  if (tensor.holds_strings()) {
    for (std::string& element : tensor.mutable_strings())
      element = random_bytes(between(random, 0, 200), random());
  } else {
    std::memcpy(tensor.mutable_bytes().data(), random_bytes(tensor.bytes().size(), random()).data(),
                tensor.bytes().size());
  }
  return tensor;
}

/// The elements of a slice of counting(whole), found without the code under test.
std::vector<float> counting_within(const Shape& whole, const Slice& slice) {
  std::vector<float> values{0};
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    std::vector<float> longer;
    for (const float value : values) {
      for (std::int64_t i = 0; i < slice.shape[axis]; ++i)
        longer.push_back(value * static_cast<float>(whole[axis]) +
                         static_cast<float>(slice.start[axis] + i));
    }
    values = longer;
  }
  return values;
}

void cut_at_random(std::mt19937_64& random, const Slice& slice, int depth,
                   std::vector<Slice>& pieces) {
  const std::size_t axis = between<std::size_t>(random, 0, slice.shape.rank() - 1);
  if (depth == 0 || slice.shape[axis] < 2) return pieces.push_back(slice);
  std::vector<std::int64_t> start = slice.start;
  std::vector<std::int64_t> sizes = slice.shape.sizes();
  sizes[axis] = between<std::int64_t>(random, 1, slice.shape[axis] - 1);
  cut_at_random(random, {start, Shape(sizes)}, depth - 1, pieces);
  start[axis] += sizes[axis];
  sizes[axis] = slice.shape[axis] - sizes[axis];
  cut_at_random(random, {start, Shape(sizes)}, depth - 1, pieces);
}

TEST(Bundle, IsWrittenByteForByteAsTensorFlowWritesIt) {
  const TempFolder folder;
  save_checkpoint(folder / "plain", {{"bias", counting({2}, 1)},
                                     {"empty", counting({0, 3})},
                                     {"kernel", counting({2, 3})},
                                     {"step", Tensor::scalar(std::int64_t{7})},
                                     {"words", Tensor::of_strings({"ab", "", "c"})}});
  for (const char* name : {"plain.index", "plain.data-00000-of-00001"}) {
    EXPECT_EQ(contents_of(folder / name), contents_of(testdata("checkpoints") / name));
  }
}

TEST(Bundle, KeysSlicesAsTheFormatSays) {
  const TempFolder folder;
  BundleWriter writer(folder / "c", {.partial = true});
  for (const std::int64_t start : {0, 63, 100, 8191, 8192, 1 << 20})
    writer.add("w", Variable({1 << 21}, {{{start}, counting({1})}}));
  writer.commit();
  std::vector<std::string> keys;
  SortedTableReader(folder / "c.index").for_each([&](std::string_view key, std::string_view) {
    keys.emplace_back(key);
  });
  const auto key = [](const std::string& start) {
    return from_hex("00 77 00 01 01 01 " + start + " 81");
  };
  EXPECT_THAT(keys, ElementsAre("", key("80"), key("bf"), key("c0 64"), key("df ff"),
                                key("e0 20 00"), key("f0 10 00 00"), "w"));
}

TEST(Bundle, JoinsTheUnevenSlicesAndTheV1ShardsThatTensorFlowWrote) {
  EXPECT_EQ(
      floats_of(load_variable(testdata("checkpoints/uneven"), "w/.ATTRIBUTES/VARIABLE_VALUE")),
      floats_of(counting({4, 6})));
  for (const char* name : {"v1", "v1-00001-of-00002", "v1-\?\?\?\?\?-of-00002"}) {
    const auto path = testdata("checkpoints") / name;
    EXPECT_EQ(list_variables(path).size(), 3);
    EXPECT_EQ(floats_of(load_variable(path, "w:0")), floats_of(counting({4, 3})));
    EXPECT_EQ(fingerprint(load_variable(path, "only_in_1")),
              fingerprint(Tensor::of_strings({"x", "yz"})));
  }
}

TEST(Bundle, ReturnsEveryDtypeBitForBitHoweverItIsSharded) {
  for_seeds(30, [](auto& random) {
    const TempFolder folder;
    NamedVariables saved;
    for (const DType dtype : all_dtypes()) {
      std::vector<std::int64_t> sizes(between(random, 0, 3));
      for (std::int64_t& size : sizes) size = between(random, 0, 6);
      saved.emplace(dtype_name(dtype), random_tensor(random, dtype, Shape(sizes)));
    }
    SaveOptions options{.shard_count = between<std::size_t>(random, 1, 3)};
    options.bundle.max_shard_size = between(random, 0, 1) * between(random, 200, 2000);
    save_checkpoint(folder / "a", saved, options);
    save_checkpoint(folder / "b", *load_checkpoint(folder / "a"), options);

    const auto copy = load_checkpoint(folder / "b");
    const NamedTensors loaded = copy->read_all();
    ASSERT_EQ(loaded.size(), saved.size());
    for (const auto& [name, variable] : saved) {
      EXPECT_EQ(fingerprint(loaded.at(name)), fingerprint(variable.parts()[0].tensor)) << name;
      EXPECT_EQ(fingerprint(copy->map(name)), fingerprint(loaded.at(name))) << name;
    }
  });
}

TEST(Bundle, ReadsAnySliceOfATensorThatIsCutAnyhow) {
  for_seeds(60, [](auto& random) {
    const TempFolder folder;
    // Some are large enough to take several chunks.
    std::vector<std::int64_t> sizes(between(random, 1, 3));
    for (std::int64_t& size : sizes) size = between(random, 1, sizes.size() == 3 ? 70 : 500);
    const Shape shape(sizes);
    std::vector<Slice> pieces;
    cut_at_random(random, Slice::all_of(shape), between(random, 0, 4), pieces);
    std::vector<Variable::Part> parts;
    parts.reserve(pieces.size());
    for (const Slice& piece : pieces)
      parts.push_back({piece.start, Tensor::copy_of(counting_within(shape, piece), piece.shape)});
    save_checkpoint(folder / "c", {{"w", Variable(shape, parts)}});

    const auto checkpoint = load_checkpoint(folder / "c");
    EXPECT_TRUE(floats_of(checkpoint->read("w")) == floats_of(counting(shape)));
    std::vector<Slice> wanted;
    cut_at_random(random, Slice::all_of(shape), 2, wanted);
    for (const Slice& slice : wanted) {
      EXPECT_TRUE(floats_of(checkpoint->read_slice("w", slice)) == counting_within(shape, slice))
          << slice.to_string();
    }
  });
}

TEST(Bundle, ASliceNeedsOnlyThePiecesThatItTouches) {
  const TempFolder folder;
  save_checkpoint(folder / "c", {{"w", counting({6, 2})}}, {.bundle = {.max_shard_size = 16}});
  remove(folder / "c.data-00000-of-00003");
  const auto checkpoint = load_checkpoint(folder / "c");
  EXPECT_THAT(floats_of(checkpoint->read_slice("w", {{3, 1}, {2, 1}})), ElementsAre(7, 9));
  EXPECT_EQ(error_from([&] { (void)checkpoint->read("w"); }).path(),
            folder / "c.data-00000-of-00003");
}

TEST(Bundle, AMappedViewIsTheFilesOwnPagesAndReadOnly) {
  const TempFolder folder;
  save_checkpoint(folder / "c", {{"a", Tensor::scalar(true)}, {"b", counting({3})}});
  const Tensor view = load_checkpoint(folder / "c")->map("b");
  EXPECT_FALSE(view.writable());
  save_checkpoint(folder / "c", {{"b", counting({3}, 10)}});
  EXPECT_THAT(floats_of(view), ElementsAre(0, 1, 2));
}

TEST(Bundle, HoldsATensorOfMoreThanFourGibibytes) {
  const TempFolder folder;
  constexpr std::size_t count = (std::size_t{1} << 30) + 1000;
  // Pages that are never written cost no memory.
  void* pages = mmap(nullptr, count * 4, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  madvise(pages, count * 4, MADV_NOHUGEPAGE);
  const std::span values(static_cast<float*>(pages), count);
  for (std::size_t at = count - 1; at < count; at -= 999'983) values[at] = static_cast<float>(at);
  save_checkpoint(folder / "c", {{"big", Tensor::view_of(values)}, {"small", counting({2}, 5)}});

  const auto checkpoint = load_checkpoint(folder / "c");
  EXPECT_EQ(std::memcmp(checkpoint->read("big").bytes().data(), pages, count * 4), 0);
  EXPECT_THAT(floats_of(checkpoint->read_slice("big", {{count - 2}, {2}})),
              ElementsAre(0, values.back()));
  EXPECT_THAT(floats_of(checkpoint->read("small")), ElementsAre(5, 6));
  munmap(pages, count * 4);
}

TEST(Bundle, HoldsAMillionTensors) {
  const TempFolder folder;
  BundleWriter writer(folder / "c");
  for (int number = 0; number < 1'000'000; ++number)
    writer.add("t" + std::to_string(number), Tensor::scalar(number));
  writer.commit();
  const NamedTensors all = load_checkpoint(folder / "c")->read_all();
  EXPECT_EQ(all.size(), 1'000'000);
  EXPECT_TRUE(std::ranges::all_of(all, [](const auto& entry) {
    return entry.first == "t" + std::to_string(entry.second.template values<int>()[0]);
  }));
}

TEST(BundleWriter, RefusesWhatCouldNotBeReadBack) {
  const Variable top({4}, {{{0}, counting({2})}});
  const struct {
    std::vector<std::pair<std::string, Variable>> added;
    std::string_view fault;
  } cases[] = {{{{"", counting({1})}}, "cannot be named"},
               {{{"w", counting({1})}, {"w", counting({1})}}, "used twice"},
               {{{"w", top}}, "only 2 of the 4"},
               {{{"w", top}, {"w", Variable({4}, {{{1}, counting({3})}})}}, "overlap at [1:2]"},
               {{{"w", top}, {"w", Variable({5}, {{{2}, counting({3})}})}}, "disagree"}};
  for (const auto& row : cases) {
    const TempFolder folder;
    BundleWriter writer(folder / "c");
    const Error error = error_from([&] {
      for (const auto& [name, variable] : row.added) writer.add(name, variable);
      writer.commit();
    });
    EXPECT_THAT(error.what(), HasSubstr(row.fault));
    EXPECT_THAT(error_from([&] { writer.commit(); }).what(), HasSubstr(row.fault));
    EXPECT_THAT(folder.names(), ElementsAre());
  }
}

TEST(BundleWriter, ShardsByTheCallbackAndRemovesTheOldShards) {
  const TempFolder folder;
  const NamedVariables variables{{"a", counting({1})}, {"b", counting({2})}, {"c", counting({4})}};
  save_checkpoint(folder / "c", variables, {.shard_count = 3});
  save_checkpoint(folder / "c", variables, {.shard_of = [](const TensorInfo& tensor) {
                    return tensor.name == "b" ? 7 : 0;
                  }});
  EXPECT_THAT(folder.names(),
              ElementsAre("c.data-00000-of-00002", "c.data-00001-of-00002", "c.index"));
  EXPECT_EQ(file_size(folder / "c.data-00001-of-00002"), 8);
}

TEST(Partitioner, SplitsAsTensorFlowDoes) {
  const auto rows = [](const Partitioner& partitioner, const Shape& shape) {
    std::vector<std::int64_t> sizes;
    for (const Slice& slice : partitioner.slices(DType::Float32, shape))
      sizes.push_back(slice.shape[partitioner.axis]);
    return sizes;
  };
  EXPECT_THAT(rows(fixed_size_partitioner(5), {13, 2}), ElementsAre(3, 3, 3, 2, 2));
  EXPECT_THAT(rows(fixed_size_partitioner(5, 1), {13, 2}), ElementsAre(1, 1));
  EXPECT_THAT(rows(variable_axis_size_partitioner(32), {10, 2}), ElementsAre(4, 3, 3));
  EXPECT_THAT(rows(variable_axis_size_partitioner(1, 0, 2), {10, 2}), ElementsAre(5, 5));
  EXPECT_THAT(rows(min_max_variable_partitioner(8, 0, 30), {10, 2}), ElementsAre(4, 3, 3));
  EXPECT_THAT(rows(min_max_variable_partitioner(), {10, 2}), ElementsAre(10));
}

TEST(InitFromCheckpoint, FillsByNameByScopeAndIntoPartitions) {
  const TempFolder folder;
  save_checkpoint(
      folder / "c",
      {{"old/w", counting({3, 2})}, {"old/b", counting({1}, 8)}, {"other", counting({1}, 9)}});
  const NamedVariables program{
      {"new/w", Variable::partitioned(DType::Float32, {3, 2}, fixed_size_partitioner(2, 1))},
      {"new/b", counting({1})},
      {"old/b", counting({1})},
      {"untouched", counting({1}, 5)}};
  const auto part = [&](const char* name, int index = 0) {
    return floats_of(program.at(name).parts()[index].tensor);
  };

  EXPECT_EQ(error_from([&] { init_from_checkpoint(folder / "c", {{"/", "/"}}, program); }).code(),
            ErrorCode::NotFound);
  EXPECT_THAT(error_from([&] {
                init_from_checkpoint(folder / "c", {{"old/b", "new/b"}, {"old/w", "untouched"}},
                                     program);
              }).what(),
              HasSubstr("float32 [3, 2] in the checkpoint but float32 [1]"));
  EXPECT_THAT(part("new/b"), ElementsAre(0));

  init_from_checkpoint(folder / "c", {{"old/", "new/"}, {"other", "old/b"}}, program);
  EXPECT_THAT(part("new/w", 0), ElementsAre(0, 2, 4));
  EXPECT_THAT(part("new/w", 1), ElementsAre(1, 3, 5));
  EXPECT_THAT(part("new/b"), ElementsAre(8));
  EXPECT_THAT(part("old/b"), ElementsAre(9));
  EXPECT_THAT(part("untouched"), ElementsAre(5));
}

}  // namespace
}  // namespace tfkeep::test
