#include "checkpoints/inspect/model_pairing.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/notes.h"
#include "base/text.h"
#include "checkpoints/catalog/graph_walks.h"
#include "checkpoints/inspect/graph_match.h"
#include "checkpoints/inspect/keras_variables.h"
#include "tensor_bundle/bundle/saved_model.h"

namespace tfkeep::checkpoints {
namespace {

/// A Keras 3 export holds the state of each Dropout's random numbers, and a checkpoint does not.
bool is_model_weight(const TensorCatalog::Entry& entry) {
  return entry.role == Role::Weight && !entry.readable_name.ends_with("seed_generator_state");
}

/// One side of a pairing, as far as the filter leaves it.
class PairedSide {
 public:
  PairedSide(const TensorCatalog& whole, const FilteredKeys& filter, const TensorCatalog& other)
      : catalog(whole) {
    const VariableNames borrowed = keras_variable_names(whole, other);
    const auto is_included = [&](const TensorCatalog::Entry& entry) {
      return filter.included.contains(entry.tensor->name);
    };
    // "--include teacher" narrows the checkpoint, and says nothing of the SavedModel.
    const bool is_narrowed = std::ranges::any_of(catalog.entries(), is_included);
    for (const TensorCatalog::Entry& entry : catalog.entries()) {
      if (filter.excluded.contains(entry.tensor->name) || (is_narrowed && !is_included(entry)))
        continue;
      std::string_view name =
          entry.readable_name.empty() ? short_key(entry.tensor->name) : entry.readable_name;
      if (borrowed.contains(entry.tensor)) name = borrowed.at(entry.tensor);
      if (name != object_graph_key) by_own_name[name].push_back(entry.tensor);
      if (is_model_weight(entry)) weights.insert(entry.tensor);
    }
  }

  const TensorCatalog& catalog;
  std::set<const TensorInfo*> weights;
  std::map<std::string_view, std::vector<const TensorInfo*>> by_own_name;
};

/// The checkpoint's tensor first, and the SavedModel's second.
using TensorPair = std::pair<const TensorInfo*, const TensorInfo*>;

/// One way to pair the two sides.
struct Fit {
  /// Where the model is in each graph; absent if names decided.
  std::optional<NodePair> start;
  std::vector<TensorPair> pairs;
  /// Those of `pairs` that are weights on both sides, sorted.
  std::vector<TensorPair> weights;
};

class FitSearch {
 public:
  FitSearch(const PairedSide& checkpoint, const PairedSide& model)
      : checkpoint_(checkpoint), model_(model) {}

  /// Paths come first, since Keras numbers a model's names anew each time that it is built.
  std::optional<Fit> run() {
    std::vector<Fit> fits = fits_by_path();
    const auto partial = std::ranges::stable_partition(fits, [&](const Fit& fit) {
      return fit.weights.size() == model_.weights.size() &&
             std::ranges::all_of(fit.weights, [](const TensorPair& pair) {
               return pair.first->shape == pair.second->shape;
             });
    });
    if (partial.size() < fits.size()) return only_one_of({fits.begin(), partial.begin()});
    Fit named = fit_by_name();
    if (!named.weights.empty() &&
        named.weights.size() == std::min(checkpoint_.weights.size(), model_.weights.size()))
      return named;
    if (!fits.empty()) return only_one_of(fits);
    if (!repeated_name_.empty()) refuse_repeated_name();
    return std::nullopt;
  }

  /// The path of an object in the checkpoint, or in the SavedModel.
  static std::string path_of(const PairedSide& side, std::size_t node) {
    const ObjectGraph& graph = *side.catalog.graph();
    return shortest_paths(graph, OptimizerNodes(graph).is_optimizer)[node];
  }

 private:
  void add(Fit& fit, TensorPair pair) const {
    fit.pairs.push_back(pair);
    if (checkpoint_.weights.contains(pair.first) && model_.weights.contains(pair.second))
      fit.weights.push_back(pair);
  }

  void add_values(Fit& fit, NodePair nodes) const {
    const TensorCatalog& left = checkpoint_.catalog;
    const TensorCatalog& right = model_.catalog;
    for (const ObjectGraph::Attribute& ours : left.graph()->nodes[nodes.first].attributes) {
      const auto& others = right.graph()->nodes[nodes.second].attributes;
      const auto theirs = std::ranges::find(others, ours.name, &ObjectGraph::Attribute::name);
      if (theirs == others.end()) continue;
      for (const TensorInfo* tensor : tensors_of(left.source(), ours)) {
        // A lookup table's key is the stem of "…-keys" and "…-values".
        const TensorInfo* const other =
            right.source().find(theirs->key + tensor->name.substr(ours.key.size()));
        if (other != nullptr) add(fit, {tensor, other});
      }
    }
  }

  /// The SavedModel's root, and any object in it that holds all its weights: the root may be only
  /// a wrapper that serves the model. A list is no such object, since any list has its edges.
  [[nodiscard]] std::set<std::size_t> model_objects(const WalkedGraph& walked) const {
    const ObjectGraph& graph = walked.graph();
    std::set<std::size_t> objects{0};
    for (const ObjectGraph::Edge& edge : graph.nodes[0].children) {
      if (walked.is_optimizer()[edge.node] || walked.child(edge.node, "0")) continue;
      const std::vector<bool> held = reachable(graph, {edge.node});
      if (std::ranges::all_of(model_.weights, [&](const TensorInfo* weight) {
            const auto node = model_.catalog.of(*weight).node;
            return node && held[*node];
          }))
        objects.insert(edge.node);
    }
    return objects;
  }

  /// One for each object of the checkpoint that has a weight where the SavedModel has one.
  [[nodiscard]] std::vector<Fit> fits_by_path() const {
    if (!checkpoint_.catalog.graph() || !model_.catalog.graph()) return {};
    const WalkedGraph left(*checkpoint_.catalog.graph());
    const WalkedGraph right(*model_.catalog.graph());
    const std::vector<bool> is_candidate = reachable(left.graph(), {0}, left.is_optimizer());
    std::vector<Fit> fits;
    for (const std::size_t model : model_objects(right)) {
      for (std::size_t object = 0; object < is_candidate.size(); ++object) {
        if (!is_candidate[object]) continue;
        Fit fit{NodePair(object, model)};
        for (const NodePair& nodes : matching_nodes(left, right, *fit.start))
          add_values(fit, nodes);
        std::ranges::sort(fit.weights);
        if (!fit.weights.empty()) fits.push_back(std::move(fit));
      }
    }
    return fits;
  }

  Fit fit_by_name() {
    Fit fit;
    for (const auto& [name, theirs] : model_.by_own_name) {
      const auto ours = checkpoint_.by_own_name.find(name);
      if (ours == checkpoint_.by_own_name.end()) continue;
      if (ours->second.size() == 1 && theirs.size() == 1) {
        add(fit, {ours->second[0], theirs[0]});
      } else if (repeated_name_.empty() && model_.weights.contains(theirs[0])) {
        repeated_name_ = name;
      }
    }
    return fit;
  }

  /// Two objects can lead to the same weights, as a model and its optimizer's parent do. That is
  /// one pairing, and the fuller account of it is kept.
  [[nodiscard]] Fit only_one_of(std::span<const Fit> fits) const {
    const Fit& fullest = *std::ranges::max_element(
        fits, {}, [](const Fit& fit) { return std::pair(fit.weights.size(), fit.pairs.size()); });
    for (const Fit& rival : fits) {
      if (std::ranges::all_of(rival.weights, [&](const TensorPair& pair) {
            return std::ranges::binary_search(fullest.weights, pair);
          }))
        continue;
      const auto name_of = [&](const Fit& fit) {
        return fit.start->first == 0 ? "its root" : quote(path_of(checkpoint_, fit.start->first));
      };
      throw Error(ErrorCode::InvalidArgument, Location{checkpoint_.catalog.source().origin().path},
                  fmt::format("both {} and {} could be the model in the SavedModel",
                              name_of(fullest), name_of(rival)),
                  "choose one with --include, or leave the other out with --exclude");
    }
    return fullest;
  }

  [[noreturn]] void refuse_repeated_name() const {
    const PairedSide& side =
        model_.by_own_name.at(repeated_name_).size() > 1 ? model_ : checkpoint_;
    const std::vector<const TensorInfo*>& namesakes = side.by_own_name.at(repeated_name_);
    throw Error(
        ErrorCode::InvalidArgument, Location{side.catalog.source().origin().path},
        fmt::format("only their names could pair the weights, but both {} and {} are called {}",
                    quote(short_key(namesakes[0]->name)), quote(short_key(namesakes[1]->name)),
                    quote(repeated_name_)),
        "export with tf.saved_model.save, which keeps their paths, or use --exclude");
  }

  const PairedSide& checkpoint_;
  const PairedSide& model_;
  std::string_view repeated_name_;
};

/// Keys that have nothing in common would call one model's two forms different.
void require_evident_difference(const PairedSide& first, const PairedSide& second) {
  const auto shapes_of = [](const PairedSide& side) {
    std::multiset<std::vector<std::int64_t>> shapes;
    for (const TensorInfo* weight : side.weights) shapes.insert(weight->shape.sizes());
    return shapes;
  };
  const TensorSource& other = second.catalog.source();
  if (first.weights.empty() || shapes_of(first) != shapes_of(second) ||
      std::ranges::any_of(first.weights,
                          [&](auto* weight) { return other.find(weight->name) != nullptr; }))
    return;
  throw Error(
      ErrorCode::InvalidArgument, Location{other.origin().path},
      "these two have weights of the same shapes, but neither paths nor names pair them",
      "load the weights into the model, export that in the same way, and compare the exports");
}

/// As in a converted copy, or in two exports by one program.
bool have_the_same_keys(const TensorCatalog& before, const TensorCatalog& after) {
  if (belongs_to_saved_model(before.source()) && belongs_to_saved_model(after.source())) {
    return std::ranges::any_of(before.entries(), [&](const TensorCatalog::Entry& entry) {
      return entry.role == Role::Weight && after.source().find(entry.tensor->name) != nullptr;
    });
  }
  return before.graph() && after.graph() &&
         before.graph()->serialize() == after.graph()->serialize();
}

}  // namespace

bool FilteredKeys::allow(const TensorDifference& pair) const {
  const auto is_in = [&](const std::set<std::string_view>& keys) {
    return keys.contains(pair.name()) || (pair.after != nullptr && keys.contains(pair.after->name));
  };
  return !is_in(excluded) && (included.empty() || is_in(included));
}

bool belongs_to_saved_model(const TensorSource& source) {
  return tensor_bundle::is_saved_model_bundle(source.origin().path);
}

std::optional<PairedModel> pair_with_saved_model(const TensorCatalog& before,
                                                 const TensorCatalog& after,
                                                 const FilteredKeys& filter) {
  if (have_the_same_keys(before, after)) return std::nullopt;
  const PairedSide first(before, filter, after);
  const PairedSide second(after, filter, before);
  const bool is_model_first = !belongs_to_saved_model(after.source());
  const auto in_order = [&](auto pair) {
    return is_model_first ? decltype(pair)(pair.second, pair.first) : pair;
  };
  const auto [checkpoint, model] = in_order(std::pair(&first, &second));
  const std::optional<Fit> fit = FitSearch(*checkpoint, *model).run();
  if (!fit) {
    require_evident_difference(first, second);
    if (!first.weights.empty() && !second.weights.empty() && (before.graph() || after.graph()))
      send_note("neither paths nor names pair the weights of these two, so keys are compared");
    return std::nullopt;
  }

  PairedModel result;
  if (fit->start) {
    const NodePair objects = in_order(*fit->start);
    result.pairing.objects = {FitSearch::path_of(first, objects.first),
                              FitSearch::path_of(second, objects.second)};
  }
  std::set<const TensorInfo*> paired;
  for (const TensorPair& pair : fit->pairs) {
    const auto [old, now] = in_order(pair);
    result.pairs.push_back({old, now});
    paired.insert({old, now});
  }
  for (const TensorCatalog* side : {&before, &after}) {
    for (const TensorCatalog::Entry& entry : side->entries()) {
      if (paired.contains(entry.tensor)) continue;
      TensorDifference alone;
      (side == &before ? alone.before : alone.after) = entry.tensor;
      if (filter.allow(alone))
        (is_model_weight(entry) ? result.pairs : result.pairing.passed_over).push_back(alone);
    }
  }
  return result;
}

}  // namespace tfkeep::checkpoints
