#include <gmock/gmock.h>
#include <tfkeep/cast.h>
#include <tfkeep/embedding_tables.h>
#include <tfkeep/optimizers.h>
#include <tfkeep/testing.h>

#include <cmath>

#include "tests/support/support.h"
#include "tests/tensor_bundle/tensors.h"

namespace tfkeep::test {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using testing::HasSubstr;

Tensor floats(const std::vector<float>& values, std::optional<Shape> shape = {}) {
  return Tensor::copy_of(values, std::move(shape));
}
Tensor ids(const std::vector<std::int64_t>& values) { return Tensor::copy_of(values); }

TEST(Optimizer, ALazyStepSumsASparseGradientAndChangesOnlyItsRows) {
  const Tensor weights = floats({0, 0, 0}, Shape{3, 1});
  optimizers::SGD sgd({.learning_rate = 1, .momentum = 0.5}, {.lazy = true});
  sgd.apply_gradients({Gradient::sparse(floats({1, 2, 4}, Shape{3, 1}), ids({0, 2, 0}))},
                      {weights});
  sgd.apply_gradients({Gradient::sparse(floats({1}, Shape{1, 1}), ids({2}))});
  EXPECT_THAT(floats_of(weights), ElementsAre(-5, 0, -4));
  EXPECT_THAT(floats_of(sgd.slots(weights).at("momentum")), ElementsAre(-5, 0, -2));
}

TEST(Optimizer, ASparseStepAlsoMovesTheRowsThatItLeavesOut) {
  const Tensor weights = floats({0, 0, 0}, Shape{3, 1});
  optimizers::SGD sgd({.learning_rate = 1, .momentum = 0.5});
  sgd.apply_gradients({Gradient::sparse(floats({1, 2, 4}, Shape{3, 1}), ids({0, 2, 0}))},
                      {weights});
  sgd.apply_gradients({Gradient::sparse(floats({1}, Shape{1, 1}), ids({2}))});
  EXPECT_THAT(floats_of(weights), ElementsAre(-7.5, 0, -4));
  sgd.apply_gradients({Gradient::sparse(floats({}, Shape{0, 1}), ids({}))});
  EXPECT_THAT(floats_of(weights), ElementsAre(-8.75, 0, -5));
}

TEST(Optimizer, AnAbsentGradientIsNoneOrZero) {
  for (const auto& [unconnected, expected] :
       {std::pair(UnconnectedGradients::None, 8.0F), {UnconnectedGradients::Zero, 4.0F}}) {
    const std::vector<Tensor> weights{floats({8}), floats({8}), floats({8})};
    optimizers::SGD sgd({.learning_rate = 1, .weight_decay = 0.5}, {.unconnected = unconnected});
    sgd.build(weights);
    sgd.exclude_from_weight_decay(weights[2]);
    sgd.apply_gradients({floats({1}), std::nullopt, floats({1})});
    EXPECT_THAT(
        (std::vector{floats_of(weights[0])[0], floats_of(weights[1])[0], floats_of(weights[2])[0]}),
        ElementsAre(3, expected, 7));
  }
}

TEST(Optimizer, ADynamicLossScaleSkipsCountsAndGrows) {
  const Tensor weight = floats({0});
  optimizers::SGD sgd({.learning_rate = 1}, {.loss_scale = LossScale::dynamic(8, 2)});
  std::vector<float> scales;
  for (const float gradient : {1.0F, INFINITY, NAN, 1.0F, 1.0F, 1.0F}) {
    EXPECT_EQ(
        sgd.apply_gradients({floats({gradient * sgd.loss_scale()->value()})}, {weight}).applied,
        std::isfinite(gradient));
    scales.push_back(sgd.loss_scale()->value());
  }
  EXPECT_THAT(scales, ElementsAre(8, 4, 2, 2, 4, 4));
  EXPECT_THAT(floats_of(weight), ElementsAre(-4));
  EXPECT_EQ(sgd.iterations(), 4);
  EXPECT_EQ(sgd.loss_scale()->skipped_steps(), 2);
}

TEST(Optimizer, MasterWeightsFollowWeightsThatAreAssigned) {
  const Tensor weight = cast(floats({1}), DType::BFloat16);
  optimizers::SGD sgd({.learning_rate = 1}, {.loss_scale = LossScale::fixed(1)});
  sgd.build({weight});
  for (const float assigned : {8.0F, 32.0F}) {
    cast_into(floats({assigned}), weight);
    sgd.apply_gradients({cast(floats({2}), DType::BFloat16)});
    EXPECT_THAT(floats_of(cast(weight, DType::Float32)), ElementsAre(assigned - 2));
  }
}

TEST(Optimizer, MasterWeightsKeepStepsThatBfloat16WouldLoseAcrossARestart) {
  const TempFolder folder;
  const auto train = [&](bool resumes) {
    const Tensor weight = cast(floats({1}), DType::BFloat16);
    optimizers::Adam adam({}, {.loss_scale = LossScale::fixed(4)});
    adam.build({weight});
    Checkpoint checkpoint;
    checkpoint.add("w", weight);
    adam.track(checkpoint);
    if (resumes) checkpoint.restore(folder.path()).assert_consumed();
    for (int step = 0; step < 125; ++step)
      adam.apply_gradients({cast(floats({4}), DType::BFloat16)});
    checkpoint.save(folder / "c");
    EXPECT_EQ(adam.slots(weight).at("v").dtype(), DType::Float32);
    return floats_of(cast(weight, DType::Float32))[0];
  };
  // With a constant gradient, each step of Adam is its learning rate.
  EXPECT_EQ(train(false), 0.875);
  EXPECT_EQ(train(true), 0.75);
}

TEST(Optimizer, RefusesWhatKerasWouldAndChangesNothing) {
  const Tensor weight = floats({1, 2});
  optimizers::Adam adam;
  adam.build({weight});
  const std::pair<std::function<void()>, const char*> cases[] = {
      {[] { optimizers::Adam({.momentum = 0.9}); }, "Adam has no setting momentum"},
      {[] { optimizers::SGD({.momentum = 2}); }, "from 0 to 1"},
      {[] { optimizers::SGD({.clipnorm = 1, .clipvalue = 1}); }, "at most one"},
      {[&] { optimizers::SGD({.gradient_accumulation_steps = 2}, {.lazy = true}).build({weight}); },
       "cannot be lazy"},
      {[] { optimizers::SGD().build({ids({1})}); }, "int64 weights cannot be trained"},
      {[&] { adam.apply_gradients({floats({1})}); }, "[1]"},
      {[&] { adam.apply_gradients({std::nullopt}); }, "no weight has a gradient"},
      {[&] { adam.apply_gradients({floats({1, 1})}, {weight.clone()}); },
       "not built with this weight"}};
  for (const auto& [misuse, fault] : cases)
    EXPECT_THAT(error_from(misuse).what(), HasSubstr(fault));
  EXPECT_EQ(adam.iterations(), 0);
  EXPECT_THAT(floats_of(weight), ElementsAre(1, 2));
}

TEST(Checkpoint, AMirroredVariableIsFetchedToSaveAndPutBackOnceRestored) {
  const TempFolder folder;
  float elsewhere = 5;
  const Tensor copy = Tensor::scalar(0.0F);
  Checkpoint checkpoint;
  checkpoint.add_mirrored("w", copy,
                          {&elsewhere, [&] { copy.mutable_values<float>()[0] = elsewhere; },
                           [&] { elsewhere = floats_of(copy)[0]; }});
  checkpoint.write(folder / "c");
  elsewhere = 6;
  checkpoint.restore(folder / "c");
  EXPECT_EQ(elsewhere, 5);
}

TEST(ExponentialMovingAverage, FollowsTensorFlowsFormulas) {
  const Tensor variable = floats({10});
  ExponentialMovingAverage plain({{"v", variable}}, 0.75);
  ExponentialMovingAverage debiased({{"v", variable}}, 0.75, /*zero_debias=*/true);
  debiased.apply();
  variable.mutable_values<float>()[0] = 20;
  debiased.apply();
  plain.apply();
  EXPECT_THAT(floats_of(plain.average("v")), ElementsAre(12.5));
  plain.apply(8);  // The decay is 9 / 18.
  EXPECT_THAT(floats_of(plain.state().at("v/ExponentialMovingAverage")), ElementsAre(16.25));
  EXPECT_THAT(floats_of(debiased.average("v")),
              ElementsAre(FloatEq((0.75 * 2.5 + 5) / (1 - 0.75 * 0.75))));
  EXPECT_EQ(plain.variables_to_restore().at("v/ExponentialMovingAverage").address(),
            variable.address());
}

TEST(Embedding, ATableThatLostItsPartsIsLoadedInThoseItWasTrainedIn) {
  // Under Mod, the first of two parts holds the even ids.
  const auto exported = source_of({{"t", floats({0, 2, 4, 1, 3}, Shape{5, 1})}});
  const Variable table = load_table(*exported, "t", fixed_size_partitioner(2));
  EXPECT_THAT(floats_of(embedding_lookup(table, ids({3, 2, 1}), {PartitionStrategy::Mod})),
              ElementsAre(3, 2, 1));
}

TEST(EmbeddingTables, AdamHasNoBiasCorrectionAndIsLazyUnlessTold) {
  for (const bool lazy : {true, false}) {
    TableOptimizer optimizer{table_rules::Adam{1, 0.5, 0.75, 0, lazy}};
    optimizer.clipvalue = Bounds{-2, 2};
    optimizer.clip_weights = Bounds{.low = -1.5};
    EmbeddingTables tables(
        {{.name = "t", .vocabulary_size = 2, .dim = 1, .initializer = [](const Tensor&) {}}},
        {{"f", "t"}}, optimizer);
    tables.apply_gradients({{"f", ids({0, 0, 1})}}, {{"f", floats({1, 5, 2}, Shape{3, 1})}});
    const Tensor table = tables.tables().at("t").parts()[0].tensor;
    EXPECT_THAT(floats_of(table), ElementsAre(-1, -1));  // m = 1 and v = 1.
    tables.apply_gradients({{"f", ids({0})}}, {{"f", floats({-2}, Shape{1, 1})}});
    EXPECT_THAT(floats_of(table),
                ElementsAre(FloatEq(-1 + 0.5F / std::sqrt(1.75F)), lazy ? -1 : -1.5));
  }
}

TEST(EmbeddingLookup, RefusesIdsAndTablesThatDoNotFit) {
  const Tensor table = counting({3, 2});
  const std::pair<std::function<void()>, const char*> cases[] = {
      {[&] { embedding_lookup(table, ids({3})); }, "id 3 is outside"},
      {[&] { embedding_lookup(table, ids({-1})); }, "id -1 is outside"},
      {[&] { embedding_lookup(table, floats({0})); }, "int32 or int64"},
      {[&] { embedding_lookup(Variable({6, 2}, {{{0, 0}, table}}), ids({0})); },
       "parts are elsewhere"},
      {[&] { safe_embedding_lookup_sparse(table, RaggedIds{ids({0, 2}), ids({0})}); },
       "row splits"},
      {[&] {
         safe_embedding_lookup_sparse(
             table, SparseIds{ids({1, 0, 0, 0}).reshaped({2, 2}), ids({0, 0}), {2, 1}});
       },
       "row-major"},
      {[&] {
         safe_embedding_lookup_sparse(table,
                                      SparseIds{ids({2, 0}).reshaped({1, 2}), ids({0}), {2, 1}});
       },
       "outside its shape"}};
  for (const auto& [misuse, fault] : cases)
    EXPECT_THAT(error_from(misuse).what(), HasSubstr(fault));
}

TEST(EmbeddingLookup, CombinesRowsOfAnyWidthAndFloatTypeOnEveryInstructionSet) {
  on_every_simd_target([] {
    for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16}) {
      const Tensor table = cast(counting({3, 37}), dtype);
      const Tensor mean =
          safe_embedding_lookup_sparse(table, RaggedIds{ids({0, 3}), ids({2, -1, 0})});
      EXPECT_EQ(floats_of(cast(mean, DType::Float32)), floats_of(counting({37}, 37)));
    }
  });
}

TEST(ComputeGradient, TellsARightGradientFromAWrongOne) {
  // (x, y) gives (x y, x, 3 y).
  const Function function = [](const std::vector<Tensor>& inputs) {
    const auto in = floats_of(inputs[0]);
    return floats({in[0] * in[1], in[0], 3 * in[1]});
  };
  const auto backward = [](float three) -> Backward {
    return [three](const std::vector<Tensor>& inputs, const Tensor& output_gradient) {
      const auto in = floats_of(inputs[0]);
      const auto out = floats_of(output_gradient);
      return std::vector{floats({out[0] * in[1] + out[1], out[0] * in[0] + three * out[2]})};
    };
  };
  const Jacobians right = compute_gradient(function, backward(3), {floats({2, 5})});
  EXPECT_EQ(right.numeric[0].shape(), Shape({3, 2}));
  EXPECT_THAT(floats_of(cast(right.numeric[0], DType::Float32)), ElementsAre(5, 2, 1, 0, 0, 3));
  EXPECT_EQ(right.max_error(), 0);
  EXPECT_THAT(compute_gradient(function, backward(2), {floats({2, 5})}).max_error(),
              testing::DoubleNear(1, 1e-6));
}

}  // namespace
}  // namespace tfkeep::test
