#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "train/apply/stepped_tensors.h"
#include "train/apply/stored_optimizer.h"
#include "train/optimizers/recipe.h"

namespace tfkeep::train {

/// Collects what a step changes in a checkpoint, and puts new state where the layout has it.
class OptimizerStateWriter {
 public:
  OptimizerStateWriter(const TensorCatalog& catalog, const StoredOptimizer& optimizer);

  /// What this layout calls a slot.
  [[nodiscard]] std::string name_of(const SlotKind& kind) const;

  /// Keeps a stored scalar's dtype; a new one is float32.
  void set_scalar(const std::string& name, double value);
  /// The step count and hyperparameters that a legacy Keras optimizer stores.
  void add_keras_scalars(const std::vector<Hyperparameter>& hyperparameters);
  /// Names a fresh slot. Its values come through finish().
  TensorInfo add_slot(const TensorInfo& weight, const std::string& name);

  /// The checkpoint with those changes and the stepped `tensors`, and all else as it was.
  std::shared_ptr<const TensorSource> finish(const std::shared_ptr<const TensorSource>& checkpoint,
                                             std::vector<DerivedTensor> tensors);

 private:
  void put(const std::string& key, const Tensor& value);
  void add_scalar(const std::string& name, const Tensor& value);
  std::size_t add_variable(const std::string& key, const std::string& own_name);
  ObjectGraph::Node& optimizer_node();

  const TensorCatalog& catalog_;
  const StoredOptimizer& optimizer_;
  std::optional<ObjectGraph> graph_;
  std::optional<std::size_t> node_;
  std::map<std::string, DerivedTensor> changed_;
};

}  // namespace tfkeep::train
