#include <tfkeep/embedding_tables.h>

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "tensor_bundle/objects/guard.h"
#include "train/embeddings/bags.h"
#include "train/optimizers/training_state.h"

namespace tfkeep {
using namespace train;

namespace {

void require_of_table(bool holds, const std::string& name, const char* rule) {
  if (!holds) refuse(fmt::format("embedding {}: {}", quote(name), rule));
}

template <class Config>
const Config& named(const std::vector<Config>& configs, const std::string& name) {
  const auto found = std::ranges::find(configs, name, &Config::name);
  require_of_table(found != configs.end(), name, "there is no config of this name");
  return *found;
}

Bags bags_of(const FeatureIds& input, const FeatureConfig& feature, Combiner combiner) {
  const std::int64_t length = feature.max_sequence_length;
  Bags bags;
  if (const auto* sparse = std::get_if<SparseIds>(&input)) {
    bags = length > 0 ? Bags::sequences_of(*sparse, length) : Bags::of(*sparse);
    if (length == 0 && feature.validate_weights_and_indices)
      bags = bags.made_safe(combiner, std::nullopt);
  } else if (const auto* ragged = std::get_if<RaggedIds>(&input)) {
    bags = length > 0 ? Bags::sequences_of(*ragged, length) : Bags::of(*ragged);
  } else {
    require_of_table(length == 0, feature.name, "a sequence feature takes sparse or ragged ids");
    bags = Bags::of(std::get<Tensor>(input));
  }
  if (feature.output_shape) {
    require_of_table(feature.output_shape->element_count() == bags.shape.element_count(),
                     feature.name, "the ids do not fit its output_shape");
    bags.shape = *feature.output_shape;
  }
  return bags;
}

void fill_truncated_normal(const Tensor& table, const std::string& name) {
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal;
  const float deviation = 1 / std::sqrt(static_cast<float>(table.shape()[1]));
  for (float& value : table.mutable_values<float>()) {
    do {
      value = normal(random);
    } while (std::abs(value) > 2);
    value *= deviation;
  }
}

std::pair<Rule, StepOptions> step_of(const TableOptimizer& optimizer) {
  const double rate =
      optimizer.learning_rate
          ? optimizer.learning_rate()
          : std::visit([](const auto& rule) { return rule.learning_rate; }, optimizer.rule);
  StepOptions options;
  options.sparse = optimizer.use_gradient_accumulation ? SparseMode::Summed : SparseMode::InOrder;
  options.clip_value = optimizer.clipvalue;
  options.weight_decay = optimizer.weight_decay_factor;
  options.decay_times_learning_rate = optimizer.multiply_weight_decay_factor_by_learning_rate;
  options.clip_weights = optimizer.clip_weights;
  if (std::holds_alternative<table_rules::SGD>(optimizer.rule))
    return {rules::GradientDescent{rate}, options};
  const auto* adam = std::get_if<table_rules::Adam>(&optimizer.rule);
  if (adam == nullptr) return {rules::Adagrad{rate}, options};
  if (!adam->lazy_adam) options.sparse = SparseMode::AllRows;
  rules::Adam rule{.learning_rate = rate, .beta1 = adam->beta_1, .beta2 = adam->beta_2};
  rule.epsilon = adam->sum_inside_sqrt ? adam->epsilon * adam->epsilon : adam->epsilon;
  if (adam->sum_inside_sqrt) rule.epsilon_place = rules::Epsilon::InsideRoot;
  return {rule, options};
}

/// The gradient of a table: a row for each use of an id.
struct RowGradients {
  void add(const Bags& bags, Combiner combiner, const Tensor& gradient, std::size_t dim) {
    const Tensor floats = cast(gradient, DType::Float32);
    const auto splits = bags.splits.values<std::int64_t>();
    const auto added = bags.ids.values<std::int64_t>();
    ids.insert(ids.end(), added.begin(), added.end());
    std::size_t at = rows.size();
    rows.resize(ids.size() * dim);
    for (std::size_t bag = 0; bag + 1 < splits.size(); ++bag) {
      const double scale = bags.scale_of(bag, combiner);
      const auto row = floats.values<float>().subspan(bag * dim, dim);
      for (std::int64_t entry = splits[bag]; entry < splits[bag + 1]; ++entry, at += dim) {
        const auto factor = static_cast<float>(
            bags.weights ? scale * bags.weights->values<double>()[entry] : scale);
        std::ranges::transform(row, &rows[at], [factor](float value) { return factor * value; });
      }
    }
  }
  std::vector<std::int64_t> ids;
  std::vector<float> rows;
};

}  // namespace

NamedTensors serving_embedding_lookup(const FeatureInputs& inputs, const NamedVariables& tables,
                                      const std::vector<TableConfig>& table_configs,
                                      const std::vector<FeatureConfig>& features) {
  NamedTensors activations;
  for (const auto& [name, input] : inputs) {
    const FeatureConfig& feature = named(features, name);
    const TableConfig& config = named(table_configs, feature.table);
    const auto table = tables.find(config.name);
    require_of_table(
        table != tables.end() && table->second.shape() == Shape{config.vocabulary_size, config.dim},
        config.name, "there is no table of this name and its config's shape");
    activations[name] = combine(TableRows(table->second, PartitionStrategy::Div),
                                bags_of(input, feature, config.combiner), config.combiner);
  }
  return activations;
}

EmbeddingTables::EmbeddingTables(std::vector<TableConfig> tables,
                                 std::vector<FeatureConfig> features,
                                 const TableOptimizer& optimizer)
    : gate_(std::make_shared<Trackable::Guard>("the embedding tables")),
      configs_(std::move(tables)),
      features_(std::move(features)) {
  for (const FeatureConfig& feature : features_) {
    require_of_table(&named(features_, feature.name) == &feature, feature.name,
                     "two features have this name");
    require_of_table(feature.max_sequence_length >= 0, feature.name,
                     "max_sequence_length cannot be negative");
    named(configs_, feature.table);  // Throws if there is none.
  }
  for (TableConfig& config : configs_) {
    require_of_table(config.vocabulary_size >= 1 && config.dim >= 1, config.name,
                     "vocabulary_size and dim must be at least 1");
    if (!config.optimizer) config.optimizer = optimizer;
    const auto* adagrad = std::get_if<table_rules::Adagrad>(&config.optimizer->rule);
    const auto* adam = std::get_if<table_rules::Adam>(&config.optimizer->rule);
    require_of_table(adagrad == nullptr || adagrad->initial_accumulator_value > 0, config.name,
                     "initial_accumulator_value must be positive");
    require_of_table(config.optimizer->use_gradient_accumulation ||
                         !(config.optimizer->clipvalue || (adam != nullptr && !adam->lazy_adam)),
                     config.name,
                     "clipvalue, and Adam that is not lazy, need use_gradient_accumulation");

    const Shape shape{config.vocabulary_size, config.dim};
    const Tensor table = Tensor::zeros(DType::Float32, shape);
    require_of_table(tables_.emplace(config.name, table).second, config.name,
                     "two tables have this name");
    if (config.initializer) {
      config.initializer(table);
    } else {
      fill_truncated_normal(table, config.name);
    }
    auto& slots = slots_.emplace_back();
    if (adagrad != nullptr)
      slots = {{"accumulators", filled(DType::Float32, shape, adagrad->initial_accumulator_value)}};
    if (adam != nullptr)
      slots = {{"momenta", filled(DType::Float32, shape, 0)},
               {"velocities", filled(DType::Float32, shape, 0)}};
  }
}

NamedTensors EmbeddingTables::lookup(const FeatureInputs& inputs) const {
  const Turn turn(*gate_);
  return serving_embedding_lookup(inputs, tables_, configs_, features_);
}

void EmbeddingTables::apply_gradients(const FeatureInputs& inputs, const NamedTensors& gradients) {
  const Turn turn(*gate_);
  std::map<std::size_t, RowGradients> by_table;
  for (const auto& [name, gradient] : gradients) {
    const FeatureConfig& feature = named(features_, name);
    const TableConfig& config = named(configs_, feature.table);
    require_of_table(inputs.contains(name), name, "it has a gradient but no input");
    const Bags bags = bags_of(inputs.at(name), feature, config.combiner);
    const TableRows table(tables_.at(config.name), PartitionStrategy::Div);
    table.check(bags.ids.values<std::int64_t>());
    require_of_table(gradient.shape() == table.shape_under(bags.shape), name,
                     "its gradient must have the shape of its activations");
    by_table[&config - configs_.data()].add(bags, config.combiner, gradient, table.width());
  }
  for (auto& [index, gradient] : by_table) {
    const TableConfig& config = configs_[index];
    Update update{
        .weights = tables_.at(config.name).parts()[0].tensor,
        .gradient = Tensor::view_of(
            gradient.rows, Shape{static_cast<std::int64_t>(gradient.ids.size()), config.dim}),
        .indices = Tensor::view_of(gradient.ids),
        .name = config.name};
    for (const auto& [name, slot] : slots_[index]) update.slots.push_back(slot);
    const auto [rule, options] = step_of(*config.optimizer);
    apply_update(rule, update, options);
  }
}

void EmbeddingTables::track(Trackable& node) const {
  node.guard_with(gate_);
  for (std::size_t index = 0; index < configs_.size(); ++index) {
    const std::string& name = configs_[index].name;
    Trackable& table = node.child("_variables").child(name);
    table.add("parameters", tables_.at(name), name);
    for (const auto& [slot_name, slot] : slots_[index])
      table.add(slot_name, slot, fmt::format("{}/{}", name, slot_name));
  }
}

}  // namespace tfkeep
