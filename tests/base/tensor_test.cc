#include <tfkeep/tensor.h>

#include <gmock/gmock.h>

#include "tests/support/support.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;

TEST(Shape, RefusesSizesThatNoTensorCanHave) {
  const std::int64_t huge = std::int64_t{1} << 32;
  const std::vector<std::int64_t> cases[] = {
      {-1}, {huge, huge}, {0, huge, huge}, std::vector<std::int64_t>(255, 1)};
  for (const auto& sizes : cases) {
    EXPECT_EQ(error_from([&] { (void)Shape(sizes); }).code(), ErrorCode::InvalidArgument);
  }
}

TEST(Tensor, AViewWritesToTheCallersMemoryAndACloneDoesNot) {
  std::vector<float> memory{1, 2, 3, 4};
  const Tensor view = Tensor::view_of(memory, Shape{2, 2});
  view.flat_range(1, 2).mutable_values<float>()[1] = 9;
  view.clone().mutable_values<float>()[0] = 7;
  EXPECT_THAT(memory, ElementsAre(1, 2, 9, 4));
}

TEST(Tensor, RefusesTheWrongTypeShapeOrAccess) {
  const std::vector<float> memory{1, 2, 3};
  const Tensor view = Tensor::view_of(memory);
  const std::function<void()> misuses[] = {[&] { (void)view.values<double>(); },
                                           [&] { (void)view.mutable_bytes(); },
                                           [&] { (void)view.strings(); },
                                           [&] { (void)view.reshaped({2, 2}); },
                                           [&] { (void)view.flat_range(2, 2); },
                                           [&] { Tensor::view_of(memory, Shape{4}); },
                                           [&] { (void)Tensor::scalar("a").bytes(); }};
  for (const auto& misuse : misuses) {
    EXPECT_EQ(error_from(misuse).code(), ErrorCode::InvalidArgument);
  }
}

}  // namespace
}  // namespace tfkeep::test
