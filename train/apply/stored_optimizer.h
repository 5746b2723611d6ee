#pragma once

#include <tfkeep/checkpoint_apply.h>
#include <tfkeep/tensor_catalog.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace tfkeep::train {

/// The metadata that names the arithmetic of state that tfkeep created.
inline constexpr const char* family_key = "optimizer_family";

using TensorsByName = std::map<std::string, const TensorInfo*, std::less<>>;

/// How an optimizer's slots are tied to their weights in a checkpoint.
enum class Layout {
  Lists,     ///< Keras 2 and 3: a list for each kind of slot, in an order that only they know.
  Slots,     ///< Legacy Keras, and TensorFlow 1 in an object graph: slot references.
  Suffixes,  ///< TensorFlow 1: WEIGHT/Adam.
  Scope      ///< Legacy Keras without a graph: Adam/WEIGHT/m.
};

/// An optimizer's state in a checkpoint, whichever way its family lays it out.
struct StoredOptimizer {
  Layout layout = Layout::Scope;
  OptimizerFamily family = OptimizerFamily::Keras3;
  /// False if the checkpoint has none, and this says where a new one would go.
  bool exists = false;
  /// Its path in the graph, or its scope.
  std::string path;
  std::optional<std::size_t> node;

  /// By their names without a leading "_": "learning_rate", "iterations", "beta1_power" and so on.
  TensorsByName scalars;
  /// For each weight, its slots by the layout's name for them.
  std::map<const TensorInfo*, TensorsByName> slots;
  /// Slots whose weight is one of several with the same name, by that name.
  TensorsByName ambiguous;
  /// The float32 originals that tfkeep saves beside 16-bit weights and slots.
  std::map<const TensorInfo*, const TensorInfo*> masters;
  /// What its variables are named after, if anything; see recorded_name().
  std::string name;

  [[nodiscard]] const TensorInfo* scalar(std::string_view key) const;

  /// Throws InvalidArgument if there are several and `options` does not pick one.
  static StoredOptimizer find(const TensorSource& source, const TensorCatalog& catalog,
                              OptimizerKind kind, const ApplyOptions& options);
};

}  // namespace tfkeep::train
