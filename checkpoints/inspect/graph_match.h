#pragma once

#include <tfkeep/object_graph.h>

#include <cstddef>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tfkeep::checkpoints {

/// An object graph, prepared to be walked beside another. The graph must outlive it.
class WalkedGraph {
 public:
  explicit WalkedGraph(const ObjectGraph& graph);

  [[nodiscard]] const ObjectGraph& graph() const noexcept { return graph_; }
  [[nodiscard]] const std::vector<bool>& is_optimizer() const noexcept { return is_optimizer_; }
  /// As Node::child(), in constant time.
  [[nodiscard]] std::optional<std::size_t> child(std::size_t node, std::string_view name) const;

 private:
  using Edge = std::pair<std::size_t, std::string_view>;
  struct EdgeHash {
    std::size_t operator()(const Edge& edge) const noexcept;
  };

  const ObjectGraph& graph_;
  std::vector<bool> is_optimizer_;
  std::unordered_map<Edge, std::size_t, EdgeHash> children_;
};

/// A node of one graph, and one of another.
using NodePair = std::pair<std::size_t, std::size_t>;

/// The nodes that edges of the same names lead to from `start`, as when TensorFlow restores one
/// program's objects from another's checkpoint. No node is in two pairs.
std::vector<NodePair> matching_nodes(const WalkedGraph& left, const WalkedGraph& right,
                                     NodePair start);

}  // namespace tfkeep::checkpoints
