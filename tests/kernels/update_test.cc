// The rules' arithmetic is checked against TensorFlow in test_training_ops.py.

#include <tfkeep/ops.h>
#include <tfkeep/raw_ops.h>
#include <tfkeep/trace.h>
#include <tfkeep/update.h>

#include <cmath>

#include "tests/kernels/tensors.h"

namespace tfkeep::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

const StepOptions everything{.loss_scale = 2,
                             .clip_global_norm = 3,
                             .clip_value = Bounds{-0.2, 0.3},
                             .weight_decay = 0.1,
                             .clip_weights = Bounds{-0.9, 0.9},
                             .average_decay = 0.9};

TEST(Updates, GiveTheSameBitsOnEveryInstructionSetAtAnyLengthAndAlignment) {
  std::mt19937_64 random(1);
  for (const Rule& rule : every_rule()) {
    for (const DType dtype : float_types) {
      for (const std::int64_t width : {1, 7, 16, 45}) {
        SCOPED_TRACE(testing::Message() << rule_name(rule) << dtype_name(dtype) << " " << width);
        Update start = random_update(random, rule, dtype, {5, width});
        start.average = uniform(random, dtype, {5, width});
        if (random() % 2 == 0) make_sparse(random, start, 12);
        const StepOptions options =
            random() % 2 == 0 ? everything : StepOptions{.average_decay = 0};
        const Update expected = cloned(start);
        apply_update(rule, expected, options);
        EXPECT_FALSE(same_bits(start, expected));
        on_every_simd_target([&] {
          const Update update = mapped(start, misaligned);
          apply_update(rule, update, options);
          EXPECT_TRUE(same_bits(update, expected));
        });
      }
    }
  }
}

TEST(Updates, GiveTheSameBitsAtAnyThreadCount) {
  std::mt19937_64 random(2);
  const Rule rule = rules::Adam{};
  std::vector<Update> start;
  for (const DType dtype : float_types)
    start.push_back(random_update(random, rule, dtype, {1001, 97}));
  make_sparse(random, start[0], 5000);
  std::vector<std::vector<Update>> results;
  for (const std::size_t threads : {1, 2, 5}) {
    const ScopedThreadCount scope(threads);
    std::ranges::transform(start, std::back_inserter(results.emplace_back()), cloned);
    apply_updates(rule, results.back(), everything);
    EXPECT_TRUE(std::ranges::equal(results.back(), results.front(), same_bits));
  }
}

TEST(Updates, RoundOnceToSixteenBitsAsCastDoes) {
  // Ties, overflow, subnormal halves, and a NaN whose payload would carry into its sign.
  std::vector<float> values{
      1.00390625F, 1.01171875F, 1.00048828125F, 65520,
      3.4e38F,     1e-7F,       -INFINITY,      std::bit_cast<float>(0x7FFFFFFFU)};
  std::mt19937_64 random(3);
  while (values.size() < 500) values.push_back(std::normal_distribution<float>()(random));
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    on_every_simd_target([&] {
      const Update update{.weights = Tensor::zeros(dtype, {500}),
                          .gradient = Tensor::zeros(dtype, {500}),
                          .master = floats(values)};
      apply_update(rules::GradientDescent{}, update);
      EXPECT_TRUE(bits_of(update.weights) == bits_of(cast(floats(values), dtype)));
    });
  }
}

TEST(Updates, KeepSmallStepsInTheMaster) {
  const Update update{.weights = cast(floats({1}), DType::BFloat16),
                      .slots = {floats({0})},
                      .gradient = cast(floats({1}), DType::BFloat16),
                      .master = floats({1})};
  for (int step = 0; step < 256; ++step) apply_update(rules::Momentum{0x1p-10, 0}, update);
  EXPECT_THAT(numbers_of(update.weights), ElementsAre(0.75));
}

TEST(Updates, UnscaleClipDecayAndAverageInThatOrder) {
  const std::vector<Update> updates{
      {.weights = floats({8, 8}), .gradient = floats({12, 0}), .average = floats({0, 0})},
      {.weights = floats({8}), .gradient = floats({-16}), .decays = false}};
  // Unscaled 6, 0, -8; at norm 5 that is 3, 0, -4; then 2, 0, -4. Decay takes 8 to 7.
  const StepResult result = apply_updates(rules::GradientDescent{0.5}, updates,
                                          {.loss_scale = 2,
                                           .clip_global_norm = 5,
                                           .clip_value = Bounds{.high = 2},
                                           .weight_decay = 0.25,
                                           .clip_weights = Bounds{.high = 9},
                                           .average_decay = 0.75});
  EXPECT_EQ(result.global_norm, 10);
  EXPECT_THAT(numbers_of(updates[0].weights), ElementsAre(6, 7));
  EXPECT_THAT(numbers_of(*updates[0].average), ElementsAre(1.5, 1.75));
  EXPECT_THAT(numbers_of(updates[1].weights), ElementsAre(9));
}

TEST(Updates, ClipEachGradientByItsOwnOrAKnownNorm) {
  const std::vector<Update> updates{
      {.weights = floats({0, 0}), .gradient = floats({6, 8})},
      {.weights = floats({0}), .gradient = floats({4}), .known_norm = 20},
      {.weights = floats({0}), .gradient = floats({4})}};
  apply_updates(rules::GradientDescent{-1}, updates, {.clip_norm = 5});
  EXPECT_THAT(numbers_of(updates[0].weights), ElementsAre(3, 4));
  EXPECT_THAT(numbers_of(updates[1].weights), ElementsAre(1));
  EXPECT_THAT(numbers_of(updates[2].weights), ElementsAre(4));
  apply_update(rules::GradientDescent{-1}, updates[2],
               {.clip_global_norm = 5, .known_global_norm = 10});
  EXPECT_THAT(numbers_of(updates[2].weights), ElementsAre(6));
}

TEST(Updates, SkipAStepOnlyForAGradientThatIsNotFinite) {
  for (const float value : {NAN, INFINITY, 3e38F}) {
    const std::vector<Update> updates{
        {.weights = floats({1}), .gradient = floats({1})},
        {.weights = floats({1, 1}), .gradient = floats({value, value})}};
    const bool applied =
        apply_updates(rules::GradientDescent{1}, updates, {.skip_nonfinite = true}).applied;
    EXPECT_EQ(applied, std::isfinite(value));
    EXPECT_THAT(numbers_of(updates[0].weights), ElementsAre(applied ? 0 : 1));
  }
}

TEST(Updates, TreatRepeatedRowsAsTheModeSays) {
  const struct {
    SparseMode mode;
    std::vector<double> weights;
  } cases[] = {{SparseMode::InOrder, {0, -4.75}},
               {SparseMode::Summed, {0, -3.5}},
               {SparseMode::AllRows, {-0.5, -3.5}},
               {SparseMode::Keras, {-0.5, -3.5}}};
  for (const auto& row : cases) {
    const Update update{.weights = floats({0, 0}),
                        .slots = {floats({1, 1})},
                        .gradient = floats({2, 1}),
                        .indices = integers({1, 1}),
                        .average = floats({4, 4})};
    apply_update(rules::Momentum{1, 0.5}, update, {.sparse = row.mode, .average_decay = 0.5});
    EXPECT_EQ(numbers_of(update.weights), row.weights);
    EXPECT_THAT(numbers_of(*update.average),
                ElementsAre(2 + row.weights[0] / 2, 2 + row.weights[1] / 2));
  }
}

TEST(Updates, StepAllRowsAsWithTheDenseGradientAtAnyWidthAndThreadCount) {
  std::mt19937_64 random(7);
  // Rows that are narrower and wider than a tile, in tables that take several tasks.
  for (const auto& [rows, width] : {std::pair(200'003, 1), {5001, 37}, {41, 5000}}) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      Update sparse = random_update(random, rules::Adam{}, dtype, {rows, width});
      Update dense = cloned(sparse);
      make_sparse(random, sparse, rows / 3);
      dense.gradient =
          tensor_scatter_nd_add(Tensor::zeros(dtype, {rows, width}),
                                sparse.indices->reshaped({rows / 3, 1}), sparse.gradient);
      apply_update(rules::Adam{}, dense);
      for (const std::size_t threads : {1, 3}) {
        const ScopedThreadCount scope(threads);
        const Update update = cloned(sparse);
        apply_update(rules::Adam{}, update, {.sparse = SparseMode::AllRows});
        EXPECT_TRUE(same_bits(update, dense)) << rows << " rows of " << dtype_name(dtype);
      }
    }
  }
}

TEST(Updates, ReplaceOnlyThoseElementsOfAMasterWhoseWeightsWereWritten) {
  constexpr float lost_in_rounding = 0x1p-15F;
  std::vector<float> written(37, 1);
  std::vector<double> expected(37, 1 + lost_in_rounding);
  for (const std::size_t at : {0, 17, 36}) expected[at] = written[at] = 2;
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    on_every_simd_target([&] {
      const Update alone{.weights = cast(floats(written), dtype),
                         .gradient = Tensor::zeros(dtype, {37}),
                         .master = floats(std::vector(37, 1 + lost_in_rounding))};
      const Update in_a_step = cloned(alone);
      refresh_masters({&alone, 1});
      apply_update(rules::GradientDescent{}, in_a_step, {.refresh_masters = true});
      EXPECT_EQ(numbers_of(*alone.master), expected);
      EXPECT_EQ(numbers_of(*in_a_step.master), expected);
    });
  }
}

TEST(Updates, ApplyASparseGradientAsDenseStepsOnItsRows) {
  std::mt19937_64 random(4);
  for (const Rule& rule : every_rule()) {
    SCOPED_TRACE(rule_name(rule));
    Update sparse = random_update(random, rule, DType::BFloat16, {9, 21});
    const Update dense = cloned(sparse);
    make_sparse(random, sparse, 14);
    apply_update(rule, sparse);
    std::size_t entry = 0;
    for (const std::int64_t row : sparse.indices->values<std::int64_t>()) {
      Update one =
          mapped(dense, [&](const Tensor& tensor) { return tensor.flat_range(row * 21, 21); });
      one.gradient = sparse.gradient.flat_range(21 * entry++, 21);
      apply_update(rule, one);
    }
    EXPECT_TRUE(same_bits(sparse, dense));
  }
}

TEST(Updates, PlaceEpsilonAndSubtractBetaAsAsked) {
  using enum rules::Epsilon;
  for (const auto& [place, divisor] : {std::pair(InsideRoot, 5.0), std::pair(OutsideRoot, 19.0)}) {
    const Rule cases[] = {
        rules::Adagrad{1, 16, place},
        rules::RMSProp{.learning_rate = 1, .rho = 0, .epsilon = 16, .epsilon_place = place},
        rules::Adam{
            .learning_rate = 1, .beta1 = 0, .beta2 = 0, .epsilon = 16, .epsilon_place = place}};
    for (const Rule& rule : cases) {
      Update update{.weights = floats({0}), .gradient = floats({3})};
      while (update.slots.size() < slot_names(rule).size()) update.slots.push_back(floats({0}));
      apply_update(rule, update);
      EXPECT_THAT(numbers_of(update.weights), ElementsAre(DoubleNear(-3 / divisor, 1e-7)));
    }
  }
  for (const bool rounded : {false, true}) {
    const Update update{
        .weights = floats({0}), .slots = {floats({0}), floats({0})}, .gradient = floats({1})};
    apply_update(rules::Adam{}, update, {.round_hyperparameters = rounded});
    EXPECT_THAT(numbers_of(update.slots[1]), ElementsAre(rounded ? 1 - 0.999F : 0.001F));
  }
}

TEST(Updates, RefuseBadInputBeforeWritingAnything) {
  const Tensor shared = floats({1, 2, 3});
  const Tensor pair = floats({1, 2});
  const std::vector<float> constant{1, 2};
  const auto slot = [] { return std::vector{floats({1, 1})}; };
  const struct {
    Update update;
    std::string message;
  } cases[] = {
      {{pair, slot(), floats({1})}, "got float32 [1] for the gradient and float32 [2] for the"},
      {{pair, {floats({1})}, floats({1, 1})}, "float32 [1] for accum"},
      {{pair, {}, floats({1, 1})}, "takes 1 slot, and got 0"},
      {{pair, slot(), cast(pair, DType::Float64)}, "float64 goes only with float64"},
      {{cast(pair, DType::Complex64), slot(), pair}, "got complex64 [2], and takes only"},
      {{Tensor::view_of(constant), slot(), pair}, "read-only"},
      {{pair, slot(), floats({1, 1}), integers({0, 2})}, "indices[1] = 2 is outside axis 0"},
      {{pair, slot(), floats({1}), integers({-1})}, "indices[0] = -1 is outside"},
      {{pair, slot(), floats({1}), integers({0, 1})}, "one row for each of the indices [2]"},
      {{pair, slot(), floats({1}), floats({0})}, "int32 or int64, not float32"},
      {{pair, slot(), floats({1, 1}), {}, floats({1, 1})}, "a master is float32, for 16-bit"},
      {{pair, slot(), floats({1, 1}), {}, {}, floats({1, 1})}, "needs the option average_decay"},
      {{pair, {pair}, floats({1, 1})}, "share memory"},
      {{shared.flat_range(1, 2), slot(), pair}, "share memory"},
      {{pair, slot(), shared.flat_range(1, 2)}, "share memory"},
      {{pair, slot(), Tensor::view_on(Device::cuda(), DType::Float32, {2}, nullptr)}, "on cuda:0"}};
  for (const auto& row : cases) {
    const Update updates[] = {{shared.flat_range(0, 2), slot(), floats({1, 1})}, row.update};
    EXPECT_THAT(
        message_of([&] { apply_updates(rules::Adagrad{}, updates); }),
        testing::AllOf(testing::StartsWith("Adagrad of variable "), HasSubstr(row.message)));
    EXPECT_THAT(numbers_of(shared), ElementsAre(1, 2, 3));
    EXPECT_THAT(numbers_of(pair), ElementsAre(1, 2));
  }
  for (const StepOptions& options : {StepOptions{.loss_scale = 0},
                                     {.clip_norm = NAN},
                                     {.clip_norm = 1, .clip_global_norm = 1},
                                     {.clip_value = Bounds{1, 0}},
                                     {.weight_decay = NAN},
                                     {.average_decay = 2}}) {
    EXPECT_EQ(error_from([&] { apply_updates(rules::Adam{}, {}, options); }).code(),
              ErrorCode::InvalidArgument);
  }
}

TEST(Updates, FlushSubnormalsOnlyWhileTheyRun) {
  const Update update{.weights = floats({1e-40F}), .gradient = floats({0})};
  apply_update(rules::GradientDescent{}, update);
  EXPECT_THAT(numbers_of(update.weights), ElementsAre(0));
  const volatile float tiny = 1e-40F;
  EXPECT_GT(tiny * 2, 0);
}

TEST(Updates, AppearInATrace) {
  trace_on();
  apply_update(rules::GradientDescent{}, {.weights = floats({1}), .gradient = floats({1})});
  EXPECT_THAT(trace_stop().names, testing::Contains("tfkeep GradientDescent"));
}

TEST(MovingAverages, MoveTowardsValuesOfAnyFloatType) {
  const Tensor averages[] = {floats({0, 8}), cast(floats({4}), DType::Float64)};
  const Tensor values[] = {cast(floats({4, 4}), DType::Float16), cast(floats({0}), DType::Float64)};
  update_moving_averages(averages, values, 0.75);
  EXPECT_THAT(numbers_of(averages[0]), ElementsAre(1, 7));
  EXPECT_THAT(numbers_of(averages[1]), ElementsAre(3));
  EXPECT_THAT(squared_norms(averages), Pointwise(testing::Eq(), {50, 9}));
}

TEST(RawOps, NameTheArgumentAtFault) {
  const RawArguments good{{"var", floats({1})}, {"alpha", 0.5}, {"delta", floats({1})}};
  const auto message_with = [&](const std::string& name, const std::optional<RawArgument>& value) {
    RawArguments arguments = good;
    arguments.erase(name);
    if (value) arguments.emplace(name, *value);
    return message_of([&] { run_raw_op("ApplyGradientDescent", arguments); });
  };
  EXPECT_EQ(message_with("alpha", {}), "ApplyGradientDescent: the argument alpha is missing");
  EXPECT_THAT(message_with("lr", 1.0), HasSubstr("no parameter \"lr\""));
  EXPECT_THAT(message_with("alpha", floats({1})), HasSubstr("a real scalar, not float32 [1]"));
  EXPECT_THAT(message_with("var", 1.0), HasSubstr("var must be a tensor"));
  EXPECT_THAT(message_with("use_locking", 1.0), HasSubstr("must be a bool"));
  EXPECT_THAT(message_of([&] { run_raw_op("ApplyAdan", good); }), HasSubstr("\"ApplyAdam\""));
  run_raw_op("ApplyGradientDescent", good);
  EXPECT_THAT(numbers_of(std::get<Tensor>(good.at("var"))), ElementsAre(0.5));
}

}  // namespace
}  // namespace tfkeep::test
