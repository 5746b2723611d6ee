// Every test here needs a GPU, and is skipped without one. The CPU is the reference.

#include <tfkeep/error.h>
#include <tfkeep/gpu.h>
#include <tfkeep/raw_ops.h>

#include <cmath>

#include "tests/kernels/tensors.h"

namespace tfkeep::test {
namespace {

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!is_gpu_available()) GTEST_SKIP() << "no GPU";
  }

  [[nodiscard]] Update on_gpu(const Update& update, std::size_t offset = 0) const {
    return mapped(update, [&](const Tensor& tensor) {
      const auto size = static_cast<std::int64_t>(tensor.element_count() + offset);
      Tensor placed = zeros_on(gpu, tensor.dtype(), {size})
                          .flat_range(offset, tensor.element_count())
                          .reshaped(tensor.shape());
      copy_into(tensor, placed);
      return placed;
    });
  }

  /// Steps on both devices. Only pow() and the order of a norm's sum may make a difference.
  void expect_agreement(const Rule& rule, const std::vector<Update>& updates,
                        const StepOptions& options) {
    std::vector<Update> remote;
    remote.reserve(updates.size());
    for (const Update& update : updates)
      remote.push_back(on_gpu(update, random() % 4 == 0 ? 1 : 0));
    const StepResult got = apply_updates(rule, remote, options);
    const StepResult wanted = apply_updates(rule, updates, options);
    EXPECT_EQ(got.applied, wanted.applied);
    const auto* ftrl = std::get_if<rules::Ftrl>(&rule);
    const bool exact =
        !options.clip_global_norm && (ftrl == nullptr || ftrl->learning_rate_power == -0.5);
    for (std::size_t i = 0; i < updates.size(); ++i) {
      if (exact) {
        EXPECT_TRUE(same_bits(remote[i], updates[i])) << "variable " << i;
        continue;
      }
      const std::vector<Tensor> ours = written_by(remote[i]);
      for (std::size_t j = 0; const Tensor& expected : written_by(updates[i])) {
        const double tolerance = dtype_size(updates[i].weights.dtype()) == 2 ? 0.03 : 1e-4;
        EXPECT_TRUE(std::ranges::equal(numbers_of(ours[j++]), numbers_of(expected),
                                       [&](double left, double right) {
                                         return std::abs(left - right) <=
                                                tolerance * std::max(1.0, std::abs(right));
                                       }))
            << "variable " << i;
      }
    }
  }

  Device gpu = Device::cuda();
  std::mt19937_64 random{5};
};

TEST_F(Gpu, CopiesTensorsThroughStreamsAndPinnedMemory) {
  EXPECT_NE(gpu_device_name(), "");
  const Stream stream(gpu);
  const Tensor values = uniform(random, DType::BFloat16, {3, 1001});
  const Tensor pinned = pinned_tensor(values.dtype(), values.shape());
  const Tensor second = zeros_on(gpu, values.dtype(), values.shape(), stream);
  EXPECT_THAT(numbers_of(second), testing::Each(0));
  const Tensor first = to_device(values, gpu, stream);
  start_copy(first, second, stream);
  start_copy(second, pinned, stream);
  synchronize(gpu, stream);
  EXPECT_TRUE(bits_of(pinned) == bits_of(values));
  EXPECT_EQ(to_device(Tensor(), gpu).element_count(), 0);
  EXPECT_THROW(to_device(Tensor::scalar("text"), gpu), Error);
  EXPECT_THROW(require_device(Device::cuda(gpu_count())), Error);
}

TEST_F(Gpu, AgreesOnEveryRuleDenseAndSparse) {
  for (const Rule& rule : every_rule()) {
    SCOPED_TRACE(rule_name(rule));
    for (const DType dtype : float_types)
      expect_agreement(rule, assorted_updates(random, rule, dtype), {});
  }
}

TEST_F(Gpu, AgreesOnTheWholeStepInEverySparseMode) {
  const Rule rule = rules::Adam{.learning_rate = 0.1};
  for (const SparseMode mode :
       {SparseMode::InOrder, SparseMode::Summed, SparseMode::AllRows, SparseMode::Keras}) {
    for (const std::optional<double> limit : {std::optional<double>(), std::optional(300.0)}) {
      std::vector<Update> updates;
      for (const DType dtype : float_types) {
        for (Update& update : assorted_updates(random, rule, dtype)) {
          update.average = update.weights.clone();
          if (dtype == DType::BFloat16) update.master = cast(update.weights, DType::Float32);
          updates.push_back(update);
        }
      }
      expect_agreement(rule, updates,
                       {.sparse = mode,
                        .loss_scale = 0.5,
                        .skip_nonfinite = true,
                        .clip_global_norm = limit,
                        .clip_value = Bounds{-1, 1},
                        .weight_decay = 0.1,
                        .clip_weights = Bounds{-0.9, 0.9},
                        .average_decay = 0.9,
                        .refresh_masters = true,
                        .stream = Stream(gpu)});
    }
  }
}

TEST_F(Gpu, SumsNormsAlikeAtAnyAlignment) {
  for (const DType dtype : float_types) {
    const Update update = random_update(random, rules::GradientDescent{}, dtype, {5'000'003});
    const std::vector<double> sums = squared_norms(
        {{on_gpu(update).weights, zeros_on(gpu, dtype, {0}), on_gpu(update, 1).weights}});
    EXPECT_NEAR(sums[0], squared_norms({{update.weights}})[0], sums[0] * 1e-12);
    EXPECT_THAT(sums, testing::ElementsAre(sums[2], 0, sums[0]));
  }
}

TEST_F(Gpu, WritesNothingForABadIndexOrANan) {
  const Update start{
      .weights = floats({1, 2}), .gradient = floats({1, NAN}), .indices = integers({0, 2})};
  Update update = on_gpu(start);
  EXPECT_THROW(apply_update(rules::GradientDescent{}, update), Error);
  update.indices = integers({0, 1});
  EXPECT_FALSE(apply_update(rules::GradientDescent{}, update, {.skip_nonfinite = true}).applied);
  EXPECT_TRUE(same_bits(update, start));
}

TEST_F(Gpu, RunsAnOpByName) {
  const Tensor weights = to_device(floats({1, 2}), gpu);
  run_raw_op(
      "ApplyGradientDescent",
      {{"var", weights}, {"alpha", to_device(Tensor::scalar(0.5F), gpu)}, {"delta", weights}});
  EXPECT_THAT(numbers_of(weights), testing::ElementsAre(0.5, 1));
}

}  // namespace
}  // namespace tfkeep::test
