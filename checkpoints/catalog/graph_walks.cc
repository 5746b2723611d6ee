#include "checkpoints/catalog/graph_walks.h"

#include <algorithm>

namespace tfkeep::checkpoints {
namespace {

// A model may well have a child named "iter", so one name alone is not enough.
bool looks_like_optimizer(const ObjectGraph::Node& node) {
  return node.purpose == ObjectGraph::Purpose::Optimizer || !node.slots.empty() ||
         (node.child("_iterations") &&
          (node.child("_variables") || node.child(trained_weights_edge))) ||
         (node.child("iter") && node.child("decay") && node.child("learning_rate"));
}

}  // namespace

std::vector<bool> reachable(const ObjectGraph& graph, std::vector<std::size_t> starts,
                            const std::vector<bool>& barred) {
  std::vector<bool> reached(graph.nodes.size());
  while (!starts.empty()) {
    const std::size_t node = starts.back();
    starts.pop_back();
    if (reached[node] || (!barred.empty() && barred[node])) continue;
    reached[node] = true;
    for (const ObjectGraph::Edge& edge : graph.nodes[node].children) starts.push_back(edge.node);
  }
  return reached;
}

std::vector<std::string> split_path(std::string_view path) {
  std::vector<std::string> names;
  for (std::size_t at = 0, end = 0; at < path.size(); at = end + 1) {
    end = std::min(path.find('/', at), path.size());
    if (end > at) names.push_back(unescape_edge_name(path.substr(at, end - at)));
  }
  return names;
}

std::optional<std::size_t> node_at(const ObjectGraph& graph, const std::vector<std::string>& path) {
  std::optional<std::size_t> node = 0;
  for (auto name = path.begin(); node && name != path.end(); ++name)
    node = graph.nodes[*node].child(*name);
  return node;
}

std::vector<std::string> shortest_paths(const ObjectGraph& graph, const std::vector<bool>& barred) {
  std::vector<std::string> paths(graph.nodes.size());
  std::vector<std::size_t> queue{0};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const std::string scope = next == 0 ? "" : paths[queue[next]] + "/";
    for (const ObjectGraph::Edge& edge : graph.nodes[queue[next]].children) {
      if (edge.node == 0 || !paths[edge.node].empty() || edge.name.empty()) continue;
      paths[edge.node] = scope + escape_edge_name(edge.name);
      if (!barred[edge.node]) queue.push_back(edge.node);
    }
  }
  return paths;
}

std::vector<ObjectGraph::Edge> listed_slots(const ObjectGraph& graph,
                                            const ObjectGraph::Node& optimizer) {
  std::vector<ObjectGraph::Edge> slots;
  if (!optimizer.child("_iterations")) return slots;
  for (const ObjectGraph::Edge& list : optimizer.children) {
    if (list.name == "_variables" || list.name == trained_weights_edge) continue;
    std::ranges::copy_if(graph.nodes[list.node].children, std::back_inserter(slots),
                         [](const ObjectGraph::Edge& item) {
                           return item.name.find_first_not_of("0123456789") == std::string::npos;
                         });
  }
  return slots;
}

OptimizerNodes::OptimizerNodes(const ObjectGraph& graph) : is_optimizer(graph.nodes.size()) {
  std::vector<std::size_t> theirs;
  std::vector<std::size_t> weights{0};
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    const ObjectGraph::Node& node = graph.nodes[id];
    if (!looks_like_optimizer(node)) continue;
    // Below the root, only slots can be told from the model.
    is_optimizer[id] = id != 0;
    if (id != 0) theirs.push_back(id);
    for (const ObjectGraph::Slot& slot : node.slots) {
      theirs.push_back(slot.node);
      weights.push_back(slot.variable);
    }
    if (const auto list = node.child(trained_weights_edge)) {
      for (const ObjectGraph::Edge& edge : graph.nodes[*list].children)
        weights.push_back(edge.node);
    }
  }
  const std::vector<bool> is_model = reachable(graph, weights, is_optimizer);
  is_state = reachable(graph, theirs, is_model);
}

}  // namespace tfkeep::checkpoints
