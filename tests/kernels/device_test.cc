// What can be known of the GPU's code without a GPU.

#include <tfkeep/gpu.h>
#include <tfkeep/ops.h>

#include <list>

#include "kernels/cuda/launch.h"
#include "kernels/update/rule_formula.h"
#include "tests/kernels/tensors.h"

namespace tfkeep::test {
namespace {

using namespace kernels;
using testing::HasSubstr;

TEST(Device, ReadsTheNamesThatItPrints) {
  EXPECT_EQ(Device::parse("cuda").to_string(), "cuda:0");
  EXPECT_EQ(Device::parse("cuda:12"), Device::cuda(12));
  EXPECT_TRUE(Device::parse("cpu").is_cpu());
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x"})
    EXPECT_THROW(Device::parse(name), Error);
}

TEST(Device, ThatIsAbsentIsAClearError) {
  const Device absent = Device::cuda(gpu_count());
  const Tensor remote = Tensor::view_on(absent, DType::Float32, {1}, nullptr);
  const std::function<void()> uses[] = {
      [&] { to_device(floats({1}), absent); }, [&] { to_device(remote, Device::cpu()); },
      [&] { zeros_on(absent, DType::Float32, {1}); }, [&] { const Stream stream(absent); },
      [&] { apply_update(rules::GradientDescent{}, {.weights = remote, .gradient = remote}); }};
  for (const auto& use : uses) {
    EXPECT_EQ(error_from(use).code(), ErrorCode::Unsupported);
    EXPECT_THAT(message_of(use), HasSubstr("cannot use " + absent.to_string()));
  }
  EXPECT_EQ(gpu_device_name(absent.index()), "");
  EXPECT_THAT(message_of([&] { transpose(remote); }), HasSubstr("to_device()"));
  EXPECT_THAT(message_of([&] { cast(remote, DType::Int8); }), HasSubstr("to_device()"));
}

TEST(Device, CallsAlsoServeTheCpu) {
  const Tensor target = zeros_on(Device::cpu(), DType::Float32, {2}, Stream(Device::cpu()));
  copy_into(floats({1, 2}), target);
  EXPECT_THAT(numbers_of(target), testing::ElementsAre(1, 2));
  EXPECT_THAT(message_of([&] { copy_into(floats({1}), target); }),
              HasSubstr("[1] into float32 [2]"));
}

template <class T>
void play_every_thread(const Rule& rule, const std::vector<Update>& updates) {
  std::vector<Job<T>> jobs;
  for (const Update& update : updates) {
    if (update.gradient.element_count() == 0) continue;
    Job<T>& job = jobs.emplace_back();
    job.pass = {.weights = floats_of(update.weights), .gradient = floats_of(update.gradient)};
    for (std::size_t place = 0, next = 0; place < 3; ++place) {
      if (!slot_places(rule)[place].empty())
        job.pass.slots[place] = floats_of(update.slots[next++]);
    }
    if (update.indices) job.rows = update.indices->values<std::int64_t>();
    job.length = update.gradient.element_count() / std::max<std::size_t>(job.rows.size(), 1);
  }
  std::list<std::vector<std::int64_t>> tables;
  const cuda::Launch<T> launch(
      jobs, [&](auto table) { return tables.emplace_back(table.begin(), table.end()).data(); });
  const auto formula = std::get<formulas::RMSProp<T>>(formula_of<T>(rule, false));
  for (std::size_t block = 0; block < launch.blocks; ++block) {
    const auto& job = cuda::owner_of(block, launch.jobs.data(), launch.jobs.size());
    for (unsigned thread = cuda::block_threads; thread-- > 0;) {
      (launch.mixes_types
           ? cuda::run_thread<std::is_same_v<T, float>, formulas::RMSProp<T>, T>
           : cuda::run_thread<false, formulas::RMSProp<T>, T>)(formula, job, block, thread);
    }
  }
}

TEST(CudaLaunch, GivesTheCpusBitsWhenItsThreadsArePlayedInTurn) {
  std::mt19937_64 random(6);
  const Rule rule = rules::RMSProp{.learning_rate = 0.1, .momentum = 0.5, .centered = true};
  for (const DType dtype : float_types) {
    std::vector<Update> updates = assorted_updates(random, rule, dtype);
    updates.push_back(mapped(random_update(random, rule, dtype, {5001}),
                             [](const Tensor& tensor) { return tensor.flat_range(1, 5000); }));
    std::vector<Update> expected;
    std::ranges::transform(updates, std::back_inserter(expected), cloned);
    apply_updates(rule, expected);
    (dtype == DType::Float64 ? play_every_thread<double> : play_every_thread<float>)(rule, updates);
    EXPECT_TRUE(std::ranges::equal(updates, expected, same_bits)) << dtype_name(dtype);
  }
}

}  // namespace
}  // namespace tfkeep::test
