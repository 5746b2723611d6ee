#pragma once

// The interface of `tf.tpu.experimental.embedding`, on the CPU.

#include <tfkeep/checkpoint.h>
#include <tfkeep/embedding.h>
#include <tfkeep/update.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tfkeep {

namespace table_rules {

struct SGD {
  double learning_rate = 0.01;
};
/// Without an epsilon.
struct Adagrad {
  double learning_rate = 0.001;
  double initial_accumulator_value = 0.1;
};
/// Without bias correction: fold that into the learning rate.
struct Adam {
  double learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  /// False steps every row, not only those that were looked up.
  bool lazy_adam = true;
  /// Divides by √(v + ε²), not by √v + ε.
  bool sum_inside_sqrt = true;
};

}  // namespace table_rules

/// A step sums the gradient by row, clips it, decays the weights, applies the rule, and clips the
/// weights. Only rows that were looked up change.
struct TableOptimizer {
  std::variant<table_rules::SGD, table_rules::Adagrad, table_rules::Adam> rule;
  /// Called at each step, in place of the rule's rate.
  std::function<double()> learning_rate;
  /// False takes a step for each use of a row. Not with `clipvalue`, or Adam that is not lazy.
  bool use_gradient_accumulation = true;
  std::optional<Bounds> clipvalue;
  std::optional<Bounds> clip_weights;
  /// w -= factor * w.
  double weight_decay_factor = 0;
  bool multiply_weight_decay_factor_by_learning_rate = false;
};

struct TableConfig {
  std::string name;
  std::int64_t vocabulary_size = 0;
  std::int64_t dim = 0;
  Combiner combiner = Combiner::Mean;
  /// Fills the new float32 table. By default a normal distribution with deviation 1 / √dim, cut off
  /// at twice that, and seeded by the name.
  std::function<void(const Tensor&)> initializer;
  /// In place of the one that all tables get.
  std::optional<TableOptimizer> optimizer;
};

struct FeatureConfig {
  std::string name;
  /// The name of its table, which features may share.
  std::string table;
  /// Above 0, rows are not combined: the result is [batch, this, dim], cut or padded with zeros.
  std::int64_t max_sequence_length = 0;
  /// Whether sparse ids are looked up as by safe_embedding_lookup_sparse().
  bool validate_weights_and_indices = true;
  /// Another shape for the axes before `dim`.
  std::optional<Shape> output_shape;
};

/// Dense ids are gathered; sparse and ragged ones are combined. Ragged ids are never dropped.
using FeatureIds = std::variant<Tensor, SparseIds, RaggedIds>;
using FeatureInputs = std::map<std::string, FeatureIds, std::less<>>;

/// The activations of each feature that has an input. `tables` are by name, whole or in parts.
NamedTensors serving_embedding_lookup(const FeatureInputs& inputs, const NamedVariables& tables,
                                      const std::vector<TableConfig>& table_configs,
                                      const std::vector<FeatureConfig>& features);

/// Tables with their slots, as `TPUEmbedding` holds them. It may be shared as an Optimizer may.
class EmbeddingTables {
 public:
  /// Throws InvalidArgument for a config that is out of range, repeated, or names no table.
  EmbeddingTables(std::vector<TableConfig> tables, std::vector<FeatureConfig> features,
                  const TableOptimizer& optimizer = {});

  [[nodiscard]] NamedTensors lookup(const FeatureInputs& inputs) const;
  /// One step, from the gradients of what lookup() gave for `inputs`. Checks all before it writes.
  void apply_gradients(const FeatureInputs& inputs, const NamedTensors& gradients);

  [[nodiscard]] const NamedVariables& tables() const noexcept { return tables_; }
  /// Adds _variables/TABLE/parameters, and the slots beside it, under TensorFlow's names.
  void track(Trackable& node) const;

 private:
  std::shared_ptr<Trackable::Guard> gate_;
  std::vector<TableConfig> configs_;
  std::vector<FeatureConfig> features_;
  NamedVariables tables_;
  std::vector<std::vector<std::pair<std::string, Tensor>>> slots_;
};

}  // namespace tfkeep
