// The ops are checked against TensorFlow in test_tensor_ops.py. Here is what it cannot judge.

#include <tfkeep/error.h>
#include <tfkeep/ops.h>
#include <tfkeep/tensor_array.h>

#include <cmath>
#include <ctime>

#include "tests/kernels/tensors.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
constexpr std::nullopt_t unknown = std::nullopt;

TEST(Tensordot, MatchesAPlainLoopOnEveryInstructionSet) {
  std::mt19937_64 random(1);
  for (const auto& [rows, depth, columns] :
       {std::array{1, 45, 70}, {13, 400, 67}, {7, 77, 1}, {9, 3, 3}}) {
    const Tensor a = cast(uniform(random, DType::Int8, {rows, depth}, -9, 9), DType::Int64);
    const Tensor b = cast(uniform(random, DType::Int8, {depth, columns}, -9, 9), DType::Int64);
    const std::vector<double> left = numbers_of(a);
    const std::vector<double> right = numbers_of(b);
    std::vector<double> sums(static_cast<std::size_t>(rows) * columns);
    for (std::size_t at = 0; at < sums.size(); ++at) {
      for (int k = 0; k < depth; ++k)
        sums[at] +=
            left[at / columns * depth + k] * right[std::size_t{1} * k * columns + at % columns];
    }
    for (const DType dtype :
         {DType::Float32, DType::Float64, DType::Int8, DType::Int32, DType::Int64}) {
      const Tensor expected = cast(cast(Tensor::copy_of(sums), DType::Int64), dtype);
      on_every_simd_target([&] {
        EXPECT_EQ(numbers_of(tensordot(misaligned(cast(a, dtype)), misaligned(cast(b, dtype)), 1)),
                  numbers_of(expected));
      });
    }
  }
}

TEST(Tensordot, SumsAlikeAtAnyThreadCount) {
  std::mt19937_64 random(2);
  const Tensor a = uniform(random, DType::Float32, {401, 401});
  const std::string expected = bits_of(tensordot(a, a, 1));
  for (const std::size_t threads : {1, 5}) {
    const ScopedThreadCount scope(threads);
    EXPECT_TRUE(bits_of(tensordot(a, a, 1)) == expected);
  }
}

TEST(Division, MatchesTheLanguagesOnEveryInstructionSet) {
  std::mt19937_64 random(3);
  for (const DType dtype :
       {DType::Int8, DType::UInt16, DType::Int32, DType::UInt32, DType::Int64, DType::Float32}) {
    const Tensor x = misaligned(uniform(random, dtype, {301}, -4e9, 4e9));
    const Tensor y = misaligned(uniform(random, dtype, {301}, 1, 120));
    const std::vector<double> divisors = numbers_of(y);
    std::vector<double> remainders = numbers_of(x);
    std::vector<double> quotients = remainders;
    for (std::size_t i = 0; i < divisors.size(); ++i) {
      const double exact = quotients[i] / divisors[i];
      quotients[i] = std::trunc(dtype == DType::Float32 ? static_cast<float>(exact) : exact);
      remainders[i] = std::fmod(remainders[i], divisors[i]);
    }
    on_every_simd_target([&] {
      EXPECT_EQ(numbers_of(truncatediv(x, y)), quotients);
      EXPECT_EQ(numbers_of(truncatemod(x, y)), remainders);
    });
  }
}

TEST(Ops, RefuseWhatTensorFlowGetsWrong) {
  const Tensor wide = Tensor::zeros(DType::Float32, {2, 3});
  EXPECT_THAT(message_of([&] { tensordot(wide, transpose(wide), 2); }), HasSubstr("do not match"));
  EXPECT_THAT(message_of([&] { unravel_index(integers({-1}), {2, 3}); }),
              HasSubstr("-1 is outside"));
  EXPECT_THAT(message_of([&] { tile(wide, {1LL << 40, 1LL << 40}); }),
              testing::StartsWith("tile: "));
  EXPECT_THAT(message_of([&] { truncatediv(wide, integers({1})); }), HasSubstr("one dtype"));
  EXPECT_THAT(message_of([&] { clip_by_global_norm({integers({1})}, 1); }), HasSubstr("int64 [1]"));
}

TEST(Ops, LoseNoValueToAnAccidentOfTheType) {
  EXPECT_EQ(unique(floats({0, 1e-40F, -0.0F})).values.element_count(), 2);
  const std::vector<std::complex<float>> complex{{1, 2}, {2, 1}, {1, 2}, {1, NAN}, {1, NAN}};
  EXPECT_THAT(numbers_of(unique(Tensor::copy_of(complex)).indices), ElementsAre(0, 1, 0, 2, 3));
  const Clipped clipped = clip_by_global_norm({cast(floats({300, 400}), DType::Float16)}, 5);
  EXPECT_EQ(clipped.global_norm, 500);
  EXPECT_THAT(numbers_of(clipped.tensors[0]), ElementsAre(3, 4));
}

TEST(Timestamp, CountsUnixSeconds) {
  EXPECT_NEAR(timestamp(), static_cast<double>(std::time(nullptr)), 60);
}

TEST(AsDtype, TakesTensorFlowsAliasesAndNumbers) {
  EXPECT_EQ(as_dtype("half_ref"), DType::Float16);
  EXPECT_EQ(as_dtype(14), DType::BFloat16);
  EXPECT_EQ(as_dtype(109), DType::Int64);
  for (const int number : {0, -1, 100, 201}) EXPECT_THROW(as_dtype(number), Error);
  for (const char* name : {"int", "f4", "DT_FLOAT", "Float32", "_ref"})
    EXPECT_THROW(as_dtype(name), Error);
}

TEST(PartialShape, RelatesShapesAsTensorFlowDoes) {
  const struct {
    PartialShape left, right;
    std::string merged, common, joined;
    bool subtype;
  } cases[] = {{{3, unknown}, {unknown, 2}, "(3, 2)", "(None, None)", "(3, None, None, 2)", false},
               {{3, 2}, {unknown, 2}, "(3, 2)", "(None, 2)", "(3, 2, None, 2)", true},
               {{3}, {}, "(3,)", "<unknown>", "<unknown>", true},
               {{}, Shape(), "()", "<unknown>", "<unknown>", false},
               {{3}, {4}, "", "(None,)", "(3, 4)", false},
               {{unknown}, Shape(), "", "<unknown>", "(None,)", false}};
  for (const auto& row : cases) {
    EXPECT_EQ(row.left.is_compatible_with(row.right), !row.merged.empty());
    if (row.merged.empty()) {
      EXPECT_THROW(static_cast<void>(row.left.merge_with(row.right)), Error);
    } else {
      EXPECT_EQ(row.left.merge_with(row.right).to_string(), row.merged);
    }
    EXPECT_EQ(row.left.most_specific_compatible_shape(row.right).to_string(), row.common);
    EXPECT_EQ(row.left.concatenate(row.right).to_string(), row.joined);
    EXPECT_EQ(row.left.is_subtype_of(row.right), row.subtype);
  }
  const PartialShape shape{0, unknown, 5};
  EXPECT_EQ(shape.element_count(), unknown);
  EXPECT_EQ(shape[-1], 5);
  EXPECT_EQ(shape.slice(1).to_string(), "(None, 5)");
  EXPECT_EQ(PartialShape().with_rank(1), PartialShape{unknown});
  EXPECT_EQ(PartialShape(Shape()).element_count(), 1);
  EXPECT_THROW(PartialShape{-1}, Error);
  EXPECT_THROW(static_cast<void>(shape.to_shape()), Error);
}

TEST(TensorSpec, IgnoresNamesOnlyForCompatibility) {
  const TensorSpec named{{unknown}, DType::Float32, "x"};
  const TensorSpec actual = type_spec_from_value(floats({1, 2}));
  EXPECT_EQ(actual.to_string(), "TensorSpec(shape=(2,), dtype=float32)");
  EXPECT_TRUE(named.is_compatible_with(floats({1})));
  EXPECT_FALSE(named.is_compatible_with(integers({1})));
  EXPECT_EQ(actual.most_specific_common_supertype(named), unknown);
  EXPECT_TRUE(actual.is_subtype_of({{unknown}}));
}

TEST(TensorArray, IsWrittenOnceAndReadOnce) {
  TensorArray array({}, 3);
  EXPECT_THAT(message_of([&] { array.read(0); }), HasSubstr("never written"));
  const Tensor value = floats({1, 2});
  array.write(0, value);
  value.mutable_values<float>()[0] = 9;
  EXPECT_EQ(type_spec_from_value(array).element_shape, PartialShape{2});
  EXPECT_THAT(message_of([&] { array.write(0, value); }), HasSubstr("already been written"));
  EXPECT_THAT(message_of([&] { array.write(1, floats({1})); }), HasSubstr("got float32 [1]"));
  EXPECT_THROW(array.write(1, integers({1, 2})), Error);
  EXPECT_THROW(array.scatter({1, 3}, floats({5, 6, 7, 8}, Shape{2, 2})), Error);
  EXPECT_THROW(array.read(-1), Error);
  array.scatter({2}, floats({3, 4}, Shape{1, 2}));
  EXPECT_THAT(numbers_of(array.stack()), ElementsAre(1, 2, 0, 0, 3, 4));
  EXPECT_THAT(message_of([&] { array.stack(); }), HasSubstr("already been read"));
  EXPECT_THAT(message_of([&] { array.write(1, value); }), HasSubstr("already been read"));
}

TEST(TensorArray, GrowsAndHoldsUnequalShapesOnRequest) {
  TensorArray array({.dynamic_size = true, .infer_shape = false}, 0, false);
  EXPECT_THROW(array.write(-1, floats({1})), Error);
  EXPECT_THROW(array.split(floats({1, 2, 3}), {1, 1}), Error);
  array.split(floats({1, 2, 3}), {1, 0, 2});
  EXPECT_THROW(array.stack(), Error);
  EXPECT_THAT(numbers_of(array.concat()), ElementsAre(1, 2, 3));
  EXPECT_THAT(numbers_of(array.gather({2, 2})), ElementsAre(2, 3, 2, 3));
  EXPECT_THROW(array.read(3), Error);

  TensorArray rows({.element_shape = {2}, .dynamic_size = true});
  EXPECT_EQ(rows.stack().shape(), (Shape{0, 2}));
  rows.unstack(floats({1, 2, 3, 4}, Shape{2, 2}));
  EXPECT_THAT(numbers_of(rows.read(1)), ElementsAre(3, 4));
  EXPECT_TRUE(rows.spec().is_subtype_of(array.spec()));
  EXPECT_EQ(rows.spec().most_specific_common_supertype(array.spec()), array.spec());
  EXPECT_FALSE(rows.spec().is_compatible_with({}));
}

}  // namespace
}  // namespace tfkeep::test
