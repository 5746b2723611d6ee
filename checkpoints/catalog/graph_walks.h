#pragma once

#include <tfkeep/object_graph.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep::checkpoints {

/// For each node, whether it is one of `starts` or below one, without entering a `barred` node.
std::vector<bool> reachable(const ObjectGraph& graph, std::vector<std::size_t> starts,
                            const std::vector<bool>& barred = {});

/// The names of the edges in a path such as "model/layer-1/kernel".
std::vector<std::string> split_path(std::string_view path);

std::optional<std::size_t> node_at(const ObjectGraph& graph, const std::vector<std::string>& path);

/// For each node, its shortest path as keys spell it, if it has one through no `barred` node.
std::vector<std::string> shortest_paths(const ObjectGraph& graph, const std::vector<bool>& barred);

/// How the key of a variable's value ends.
inline constexpr std::string_view value_ending = "/.ATTRIBUTES/VARIABLE_VALUE";

inline constexpr std::string_view moving_averages_edge = "_model_variables_moving_average";

/// The items of a Keras 2 or 3 optimizer's lists of slots, each named by its place in its list.
std::vector<ObjectGraph::Edge> listed_slots(const ObjectGraph& graph,
                                            const ObjectGraph::Node& optimizer);

/// Which nodes are optimizers, and which exist only for them. No weight is among those.
struct OptimizerNodes {
  explicit OptimizerNodes(const ObjectGraph& graph);

  std::vector<bool> is_optimizer;
  std::vector<bool> is_state;
};

}  // namespace tfkeep::checkpoints
