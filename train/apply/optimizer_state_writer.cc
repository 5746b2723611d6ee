#include "train/apply/optimizer_state_writer.h"

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <algorithm>
#include <utility>

#include "base/require.h"
#include "checkpoints/catalog/graph_walks.h"
#include "train/optimizers/training_state.h"

namespace tfkeep::train {

OptimizerStateWriter::OptimizerStateWriter(const TensorCatalog& catalog,
                                           const StoredOptimizer& optimizer)
    : catalog_(catalog), optimizer_(optimizer), graph_(catalog.graph()), node_(optimizer.node) {}

std::string OptimizerStateWriter::name_of(const SlotKind& kind) const {
  if (optimizer_.layout == Layout::Lists) return std::string(kind.list);
  if (optimizer_.layout == Layout::Suffixes) return kind.tf1_suffix;
  return std::string(optimizer_.family == OptimizerFamily::TensorFlow1 ? kind.tf1_name : kind.name);
}

ObjectGraph::Node& OptimizerStateWriter::optimizer_node() {
  if (!node_) {
    // An optimizer that had taken no step is there already, without values.
    node_ = graph_->nodes[0].child(optimizer_.path);
    if (node_ && !graph_->nodes[*node_].attributes.empty()) {
      refuse("the name \"optimizer\" is taken by a variable",
             "rename it with `tfkeep ckpt convert --rename`");
    }
    if (!node_) {
      node_ = graph_->nodes.size();
      graph_->nodes[0].children.push_back({optimizer_.path, *node_});
      graph_->nodes.emplace_back();
    }
    graph_->nodes[*node_].other_fields.clear();  // They would still say that it has no values.
  }
  return graph_->nodes[*node_];
}

std::size_t OptimizerStateWriter::add_variable(const std::string& key,
                                               const std::string& own_name) {
  graph_->nodes.emplace_back().attributes.push_back({"VARIABLE_VALUE", own_name, key});
  return graph_->nodes.size() - 1;
}

void OptimizerStateWriter::put(const std::string& key, const Tensor& value) {
  changed_[key] = DerivedTensor::of_constant(key, value);
}

void OptimizerStateWriter::add_scalar(const std::string& name, const Tensor& value) {
  const std::string own_name =
      optimizer_.layout == Layout::Suffixes ? name : optimizer_.path + "/" + name;
  if (!graph_) return put(own_name, value);
  const std::string key = own_name + std::string(checkpoints::value_ending);
  const std::size_t node = add_variable(key, own_name);
  optimizer_node().children.push_back({name, node});
  put(key, value);
}

void OptimizerStateWriter::set_scalar(const std::string& name, double value) {
  const TensorInfo* stored = optimizer_.scalar(name);
  if (stored == nullptr) return add_scalar(name, Tensor::scalar(static_cast<float>(value)));
  put(stored->name, cast(Tensor::scalar(value), stored->dtype));
}

void OptimizerStateWriter::add_keras_scalars(const std::vector<Hyperparameter>& hyperparameters) {
  add_scalar("iter", Tensor::scalar(std::int64_t{1}));
  // The other families' hyperparameters are doubles, which a float32 variable would round.
  const bool legacy = optimizer_.family == OptimizerFamily::Keras2Legacy;
  constexpr std::string_view variables[] = {"learning_rate",
                                            "decay",
                                            "momentum",
                                            "beta_1",
                                            "beta_2",
                                            "rho",
                                            "learning_rate_power",
                                            "l1_regularization_strength",
                                            "l2_regularization_strength",
                                            "beta"};
  for (const Hyperparameter& setting : hyperparameters) {
    if (legacy && std::ranges::find(variables, setting.name) == std::end(variables)) continue;
    add_scalar(std::string(setting.name), legacy ? Tensor::scalar(static_cast<float>(setting.value))
                                                 : Tensor::scalar(setting.value));
  }
  if (std::ranges::find(hyperparameters, "decay", &Hyperparameter::name) == hyperparameters.end())
    add_scalar("decay", Tensor::scalar(0.0F));
}

TensorInfo OptimizerStateWriter::add_slot(const TensorInfo& weight, const std::string& name) {
  std::string key =
      fmt::format("{}{}/{}", optimizer_.layout == Layout::Scope ? optimizer_.path + "/" : "",
                  weight.name, name);
  if (graph_) {
    const TensorCatalog::Entry& entry = catalog_.of(weight);
    if (!entry.node) refuse("the object graph does not hold " + weight.name);
    key = fmt::format("{}{}{}/{}{}", short_key(weight.name), slot_marker, optimizer_.path, name,
                      checkpoints::value_ending);
    const std::size_t node =
        add_variable(key, fmt::format("{}/{}/{}", optimizer_.path, entry.best_name(), name));
    optimizer_node().slots.push_back({*entry.node, name, node});
  }
  // TensorFlow restores only slots of the weight's own dtype.
  const bool for_tensorflow = optimizer_.family == OptimizerFamily::TensorFlow1 ||
                              optimizer_.family == OptimizerFamily::Keras2Legacy;
  return TensorInfo::numeric(key, for_tensorflow ? weight.dtype : state_dtype(weight.dtype),
                             weight.shape);
}

std::shared_ptr<const TensorSource> OptimizerStateWriter::finish(
    const std::shared_ptr<const TensorSource>& checkpoint, std::vector<DerivedTensor> tensors) {
  if (graph_ && graph_->nodes.size() != catalog_.graph()->nodes.size())
    put(std::string(object_graph_key), Tensor::scalar(graph_->serialize()));
  for (auto& [name, tensor] : changed_) tensors.push_back(std::move(tensor));
  const std::vector<TensorInfo>& stored = checkpoint->tensors();
  std::vector<bool> is_replaced(stored.size());
  for (const DerivedTensor& tensor : tensors) {
    if (const TensorInfo* old = checkpoint->find(tensor.info.name))
      is_replaced[static_cast<std::size_t>(old - stored.data())] = true;
  }
  for (std::size_t index = 0; index < stored.size(); ++index) {
    if (!is_replaced[index]) tensors.push_back(DerivedTensor::copy_of(stored[index]));
  }
  Metadata metadata = checkpoint->origin().metadata;
  if (!optimizer_.exists) {
    // New state is laid out as legacy Keras does it, so other arithmetic has to be put on record.
    const bool shown_by_layout = optimizer_.family == OptimizerFamily::Keras2Legacy ||
                                 optimizer_.family == OptimizerFamily::TensorFlow1;
    metadata.erase(family_key);
    if (!shown_by_layout) metadata[family_key] = family_name(optimizer_.family);
  }
  return checkpoints::derive(checkpoint, std::move(tensors), std::move(metadata));
}

}  // namespace tfkeep::train
