#include "train/apply/stored_optimizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <vector>

#include "base/require.h"
#include "base/text.h"
#include "checkpoints/catalog/framework_names.h"
#include "checkpoints/catalog/graph_walks.h"
#include "checkpoints/catalog/standard_names.h"
#include "train/optimizers/optimizer_checkpoint.h"
#include "train/optimizers/optimizer_class.h"

namespace tfkeep::train {
namespace {

using Entry = TensorCatalog::Entry;
using checkpoints::last_part;
using checkpoints::scope_of;
using checkpoints::without_number;
using enum OptimizerFamily;

void add_scalar(StoredOptimizer& optimizer, std::string_view name, const TensorInfo& tensor) {
  if (name.starts_with('_')) name.remove_prefix(1);
  // Each of these has another name in some version of Keras.
  const std::map<std::string_view, std::string_view> usual{{"iter", "iterations"},
                                                           {"step_counter", "good_steps"},
                                                           {"dynamic_scale", "current_loss_scale"}};
  if (tensor.shape.rank() == 0)
    optimizer.scalars.emplace(usual.contains(name) ? usual.at(name) : name, &tensor);
}

/// The one of `found` that is at `wanted`, or the only one; null if there are none.
const std::string* choose(const std::set<std::string>& found, const std::string& wanted) {
  if (found.contains(wanted)) return &*found.find(wanted);
  if (wanted.empty() && found.size() < 2) return found.empty() ? nullptr : &*found.begin();
  refuse(wanted.empty() ? "this checkpoint has several optimizers"
                        : "there is no optimizer at " + quote(wanted),
         found.empty() ? ""
                       : fmt::format("name one of {} (--optimizer-path)", fmt::join(found, ", ")));
}

class GraphSearch {
 public:
  explicit GraphSearch(const TensorCatalog& catalog) : graph_(*catalog.graph()) {
    for (const Entry& entry : catalog.entries()) {
      if (entry.node) entries_[*entry.node] = &entry;
      if (entry.role == Role::Weight)
        weights_.emplace(entry.readable_name.empty() ? "Variable" : entry.readable_name,
                         entry.tensor);
    }
  }

  StoredOptimizer find(const std::string& wanted) {
    const std::map<std::string, std::size_t> all = optimizers();
    std::set<std::string> paths;
    for (const auto& [path, node] : all) paths.insert(path);
    // Any path to the object will do.
    const std::size_t no_node = graph_.nodes.size();
    const std::size_t wanted_node =
        wanted.empty()
            ? no_node
            : checkpoints::node_at(graph_, checkpoints::split_path(wanted)).value_or(no_node);
    for (const auto& [path, node] : all) {
      if (graph_.nodes[node].purpose != ObjectGraph::Purpose::Optimizer) continue;
      if (!wanted.empty() && node != wanted_node) continue;
      refuse(quote(path) + " is PyTorch's state, from which tfkeep's optimizers cannot continue",
             "to start afresh, drop it with `ckpt convert --strip-optimizer`");
    }
    const auto same =
        std::ranges::find_if(all, [&](const auto& entry) { return entry.second == wanted_node; });
    const std::string* path = choose(paths, same != all.end() ? same->first : wanted);
    if (path == nullptr) {
      const bool counts_steps = entry_at(graph_.nodes[0].child("global_step")) != nullptr;
      return {.layout = Layout::Slots,
              .family = counts_steps ? TensorFlow1 : Keras2Legacy,
              .path = "optimizer"};
    }

    result_ = {.exists = true, .path = *path, .node = all.at(*path)};
    const ObjectGraph::Node* node = &graph_.nodes[*result_.node];
    if (const auto inner = node->child(inner_optimizer_edge)) {
      add_scalars(*node);
      std::erase_if(result_.scalars, [](const auto& entry) {
        return entry.first == "iterations" || entry.first == "learning_rate";
      });
      // Keras leaves the wrapper's counter at 0, and tfkeep keeps it level with the inner one.
      if (const Entry* counter = entry_at(node->child("_iterations"));
          counter && node->child(class_edge))
        add_scalar(result_, "outer_iterations", *counter->tensor);
      result_.node = inner;
      node = &graph_.nodes[*inner];
    }
    result_.name = recorded_name(graph_, *node);
    add_scalars(*node);
    if (const auto scale = node->child("loss_scale")) add_scalars(graph_.nodes[*scale]);
    if (node->child("_iterations")) {
      read_lists(*node);
    } else {
      read_slots(*node);
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Entry* entry_at(std::optional<std::size_t> node) const {
    return node && entries_.contains(*node) ? entries_.at(*node) : nullptr;
  }

  /// By their shortest paths. One that another wraps is reached through that.
  [[nodiscard]] std::map<std::string, std::size_t> optimizers() const {
    const std::vector<bool> is_optimizer = checkpoints::OptimizerNodes(graph_).is_optimizer;
    const std::vector<std::string> paths = checkpoints::shortest_paths(graph_, is_optimizer);
    std::map<std::string, std::size_t> found;
    for (std::size_t node = 0; node < paths.size(); ++node) {
      if (is_optimizer[node] && !paths[node].empty()) found[paths[node]] = node;
    }
    return found;
  }

  void add_scalars(const ObjectGraph::Node& node) {
    for (const ObjectGraph::Edge& edge : node.children) {
      if (const Entry* entry = entry_at(edge.node)) add_scalar(result_, edge.name, *entry->tensor);
    }
  }

  void read_slots(const ObjectGraph::Node& node) {
    result_.layout = Layout::Slots;
    result_.family = node.child("iter") ? Keras2Legacy : TensorFlow1;
    for (const ObjectGraph::Slot& slot : node.slots) {
      if (entry_at(slot.variable) != nullptr && entry_at(slot.node) != nullptr)
        result_.slots[entry_at(slot.variable)->tensor][slot.name] = entry_at(slot.node)->tensor;
    }
  }

  void read_lists(const ObjectGraph::Node& node) {
    const auto weights = node.child(trained_weights_edge);
    result_.layout = Layout::Lists;
    result_.family = weights ? Keras3 : Keras2;
    std::map<std::string_view, const Entry*> trained;
    for (const ObjectGraph::Edge& item : graph_.nodes[weights.value_or(0)].children) {
      const Entry* weight = entry_at(item.node);
      if (!weights || weight == nullptr) continue;
      trained[item.name] = weight;
      result_.slots.try_emplace(weight->tensor);  // It is trained, even if it has no slots.
    }
    for (const ObjectGraph::Edge& list : node.children) {
      if (list.name == "_variables" || list.name == trained_weights_edge ||
          list.name == "loss_scale")
        continue;
      for (const ObjectGraph::Edge& item : graph_.nodes[list.node].children) {
        const Entry* slot = entry_at(item.node);
        if (slot == nullptr) continue;
        if (!weights) {
          pair_by_name(list.name, *slot);
        } else if (trained.contains(item.name)) {
          result_.slots[trained[item.name]->tensor][list.name] = slot->tensor;
        }
      }
    }
    separate_masters();
  }

  void separate_masters() {
    for (auto& [weight, slots] : result_.slots) {
      const auto separate = [&, &slots = slots](const std::string& list,
                                                const TensorInfo* rounded) {
        if (auto master = slots.extract(list)) result_.masters[rounded] = master.mapped();
      };
      separate(std::string(master_weights_edge), weight);
      for (const auto& [list, slot] : slots) separate(master_list(list), slot);
    }
  }

  /// Keras 2 names a slot [SCOPE/]SLOT/WEIGHT, and records nothing else. The longest name wins.
  void pair_by_name(const std::string& list, const Entry& slot) {
    const std::string& name = slot.readable_name;
    for (std::size_t slash = name.find('/'); slash != std::string::npos;
         slash = name.find('/', slash + 1)) {
      const std::string weight = name.substr(slash + 1);
      std::vector<const TensorInfo*> fitting;
      for (auto [next, end] = weights_.equal_range(weight); next != end; ++next) {
        if (next->second->shape == slot.tensor->shape) fitting.push_back(next->second);
      }
      if (fitting.empty()) continue;
      if (fitting.size() > 1) result_.ambiguous[weight] = slot.tensor;
      if (fitting.size() == 1) result_.slots[fitting[0]][list] = slot.tensor;
      return;
    }
  }

  const ObjectGraph& graph_;
  std::map<std::size_t, const Entry*> entries_;
  std::multimap<std::string, const TensorInfo*> weights_;
  StoredOptimizer result_;
};

[[noreturn]] void refuse_unpaired(const TensorInfo& slot, const char* fault) {
  refuse(fmt::format("the slot {} {}", quote(slot.name), fault),
         "start with fresh slots: remove the old ones with `tfkeep ckpt convert "
         "--strip-optimizer`");
}

void read_scope(StoredOptimizer& optimizer, const TensorSource& source,
                const TensorCatalog& catalog) {
  optimizer.name = last_part(optimizer.path);
  for (const Entry& entry : catalog.entries()) {
    if (!entry.tensor->name.starts_with(optimizer.path + "/")) continue;
    const std::string_view below =
        std::string_view(entry.tensor->name).substr(optimizer.path.size() + 1);
    if (const TensorInfo* weight = source.find(scope_of(below))) {
      optimizer.slots[weight][std::string(last_part(below))] = entry.tensor;
    } else if (entry.role == Role::Optimizer && entry.tensor->shape.rank() > 0) {
      refuse_unpaired(*entry.tensor, "does not say which weight it belongs to");
    } else {
      add_scalar(optimizer, below, *entry.tensor);
    }
  }
}

void read_suffixes(StoredOptimizer& optimizer, const TensorCatalog& catalog) {
  optimizer.layout = Layout::Suffixes;
  optimizer.family = TensorFlow1;
  for (const Entry& entry : catalog.entries()) {
    if (entry.role != Role::Optimizer) continue;
    const std::string_view last = last_part(entry.tensor->name);
    if (entry.named_after != nullptr) {
      if (!optimizer.slots[entry.named_after].emplace(last, entry.tensor).second)
        refuse_unpaired(*entry.tensor, "has a namesake in another scope");
    } else if (!optimizer.scalars.emplace(without_number(last), entry.tensor).second) {
      optimizer.ambiguous[std::string(without_number(last))] = entry.tensor;
    }
    optimizer.exists = true;
  }
}

StoredOptimizer find_by_names(const TensorSource& source, const TensorCatalog& catalog,
                              OptimizerKind kind, const std::string& wanted) {
  std::set<std::string> scopes;
  for (const Entry& entry : catalog.entries()) {
    if (entry.role != Role::Optimizer) continue;
    if (entry.tensor->role || checkpoints::framework_role(source, *entry.tensor))
      refuse_unpaired(*entry.tensor, "does not say which weight it belongs to");
    const std::string_view scope = scope_of(entry.tensor->name);
    const bool marks_a_scope = checkpoints::is_keras_counter(*entry.tensor) ||
                               checkpoints::is_optimizer_class(last_part(scope));
    if (entry.named_after != nullptr || !marks_a_scope) continue;
    if (last_part(entry.tensor->name).starts_with("Variable"))
      refuse_unpaired(*entry.tensor, "does not say which weight it belongs to");
    scopes.emplace(scope);
  }
  // A wide-and-deep model has one optimizer of each kind.
  const auto of_other_kind = [&](const std::string& scope) {
    return optimizer_named(last_part(scope)) != kind;
  };
  if (wanted.empty() && !std::ranges::all_of(scopes, of_other_kind))
    std::erase_if(scopes, of_other_kind);

  StoredOptimizer optimizer;
  if (const std::string* scope = choose(scopes, wanted)) {
    optimizer = {.family = Keras2Legacy, .exists = true, .path = *scope};
    read_scope(optimizer, source, catalog);
  } else {
    read_suffixes(optimizer, catalog);
  }
  const TensorInfo* global_step = source.find("global_step");
  if (!optimizer.exists && global_step == nullptr) optimizer = {};
  if (global_step != nullptr) add_scalar(optimizer, "global_step", *global_step);
  return optimizer;
}

}  // namespace

const TensorInfo* StoredOptimizer::scalar(std::string_view key) const {
  const auto found = scalars.find(key);
  return found == scalars.end() ? nullptr : found->second;
}

StoredOptimizer StoredOptimizer::find(const TensorSource& source, const TensorCatalog& catalog,
                                      OptimizerKind kind, const ApplyOptions& options) {
  StoredOptimizer optimizer = catalog.graph()
                                  ? GraphSearch(catalog).find(options.optimizer_path)
                                  : find_by_names(source, catalog, kind, options.optimizer_path);
  const Metadata& metadata = source.origin().metadata;
  if (optimizer.exists && optimizer.family == Keras2Legacy && metadata.contains(family_key)) {
    optimizer.family = family_named(metadata.at(family_key)).value_or(optimizer.family);
  }
  if (options.family && optimizer.exists && options.family != optimizer.family) {
    refuse(fmt::format("its optimizer's state is of the family {}", family_name(optimizer.family)),
           "leave the family out");
  }
  if (!optimizer.exists) {
    optimizer.family = options.family.value_or(optimizer.family);
    if (!catalog.graph()) {
      optimizer.layout = optimizer.family == TensorFlow1 ? Layout::Suffixes : Layout::Scope;
      optimizer.path = optimizer_name(kind);
    }
  }
  if (catalog.graph() && optimizer.family == TensorFlow1) {
    const auto node = catalog.graph()->nodes[0].child("global_step");
    const auto entry = std::ranges::find(catalog.entries(), node, &Entry::node);
    if (node && entry != catalog.entries().end())
      add_scalar(optimizer, "global_step", *entry->tensor);
  }
  return optimizer;
}

}  // namespace tfkeep::train
