#include "checkpoints/inspect/graph_match.h"

#include <algorithm>
#include <map>
#include <queue>
#include <unordered_set>

#include "checkpoints/catalog/graph_walks.h"

namespace tfkeep::checkpoints {
namespace {

class JointWalk {
 public:
  JointWalk(const WalkedGraph& left, const WalkedGraph& right) : left_(left), right_(right) {}

  /// Optimizers come last. They list their weights by place, which says less than a model's names.
  std::vector<NodePair> from(NodePair start) {
    add(start);
    follow_edges();
    for (; !optimizers_.empty(); optimizers_.pop()) {
      const NodePair optimizers = optimizers_.front();
      if (!train_the_same_weights(optimizers) || !add(optimizers)) continue;
      follow_edges();
    }
    const std::vector<NodePair> reached = pairs_;
    for (const NodePair& pair : reached) add_slots(pair);
    return std::move(pairs_);
  }

 private:
  bool add(NodePair pair) {
    if (partners_.contains(pair.first) || !taken_.insert(pair.second).second) return false;
    partners_.insert(pair);
    pairs_.push_back(pair);
    return true;
  }

  void follow_edges() {
    for (; followed_ < pairs_.size(); ++followed_) {
      const auto [left, right] = pairs_[followed_];
      for (const ObjectGraph::Edge& edge : left_.graph().nodes[left].children) {
        const auto other = right_.child(right, edge.name);
        if (!other) continue;
        if (left_.is_optimizer()[edge.node] || right_.is_optimizer()[*other]) {
          optimizers_.emplace(edge.node, *other);
        } else {
          add({edge.node, *other});
        }
      }
    }
  }

  /// As far as their lists, and the pairs so far, can tell.
  [[nodiscard]] bool train_the_same_weights(NodePair optimizers) const {
    if (partners_.contains(optimizers.first)) return false;
    const auto left = left_.child(optimizers.first, trained_weights_edge);
    const auto right = right_.child(optimizers.second, trained_weights_edge);
    if (!left || !right) return true;
    return std::ranges::equal(left_.graph().nodes[*left].children,
                              right_.graph().nodes[*right].children,
                              [&](const ObjectGraph::Edge& ours, const ObjectGraph::Edge& theirs) {
                                const auto partner = partners_.find(ours.node);
                                return partner != partners_.end() ? partner->second == theirs.node
                                                                  : !taken_.contains(theirs.node);
                              });
  }

  /// No edge leads to a slot. It is known by its optimizer, its variable and its name.
  void add_slots(NodePair optimizers) {
    std::map<std::pair<std::size_t, std::string_view>, std::size_t> theirs;
    for (const ObjectGraph::Slot& slot : right_.graph().nodes[optimizers.second].slots)
      theirs.emplace(std::pair(slot.variable, std::string_view(slot.name)), slot.node);
    for (const ObjectGraph::Slot& slot : left_.graph().nodes[optimizers.first].slots) {
      const auto variable = partners_.find(slot.variable);
      if (variable == partners_.end()) continue;
      if (const auto other = theirs.find({variable->second, slot.name}); other != theirs.end())
        add({slot.node, other->second});
    }
  }

  const WalkedGraph& left_;
  const WalkedGraph& right_;
  std::vector<NodePair> pairs_;
  std::size_t followed_ = 0;
  std::queue<NodePair> optimizers_;
  std::unordered_map<std::size_t, std::size_t> partners_;  // Of the left nodes.
  std::unordered_set<std::size_t> taken_;                  // The right nodes that have one.
};

}  // namespace

std::size_t WalkedGraph::EdgeHash::operator()(const Edge& edge) const noexcept {
  return std::hash<std::string_view>()(edge.second) + edge.first;
}

WalkedGraph::WalkedGraph(const ObjectGraph& graph)
    : graph_(graph), is_optimizer_(OptimizerNodes(graph).is_optimizer) {
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const ObjectGraph::Edge& edge : graph.nodes[node].children)
      children_.emplace(Edge(node, edge.name), edge.node);
  }
}

std::optional<std::size_t> WalkedGraph::child(std::size_t node, std::string_view name) const {
  const auto found = children_.find({node, name});
  return found != children_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<NodePair> matching_nodes(const WalkedGraph& left, const WalkedGraph& right,
                                     NodePair start) {
  return JointWalk(left, right).from(start);
}

}  // namespace tfkeep::checkpoints
