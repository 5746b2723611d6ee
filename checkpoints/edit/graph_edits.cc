#include "checkpoints/edit/graph_edits.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/require.h"
#include "base/suggest.h"
#include "base/text.h"
#include "checkpoints/catalog/graph_walks.h"

namespace tfkeep::checkpoints {
namespace {

using Edge = ObjectGraph::Edge;

constexpr std::string_view save_counter = "save_counter";

/// A path as keys spell it, with a slash at the end unless it is empty.
std::string key_scope(std::string_view path) {
  std::string scope;
  for (const std::string& name : split_path(short_key(path))) scope += escape_edge_name(name) + '/';
  return scope;
}

[[noreturn]] void refuse_unknown_path(const ObjectGraph& graph, std::vector<std::string> path,
                                      const std::string& typed) {
  std::string wrong;
  for (; !node_at(graph, path); path.pop_back()) wrong = path.back();
  std::vector<std::string_view> names;
  for (const Edge& edge : graph.nodes[*node_at(graph, path)].children)
    names.emplace_back(edge.name);
  const std::string suggestion = did_you_mean(wrong, names);
  throw Error(
      ErrorCode::NotFound,
      fmt::format("cannot rename {}: the object graph has no {} there", quote(typed), quote(wrong)),
      suggestion.empty() ? "give a path as the keys spell it, or rename the variables' own names "
                           "with --readable-names"
                         : suggestion);
}

}  // namespace

void cut_optimizers(ObjectGraph& graph) {
  const OptimizerNodes optimizers(graph);
  const std::vector<bool> is_model = reachable(graph, {0}, optimizers.is_optimizer);
  std::vector<std::vector<std::size_t>> parents(graph.nodes.size());
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    graph.nodes[id].slots.clear();
    for (const Edge& edge : graph.nodes[id].children) parents[edge.node].push_back(id);
  }

  // A weight that only an optimizer leads to keeps its ancestors, up to the model.
  std::vector<bool> removed = optimizers.is_state;
  std::vector<std::size_t> needed;
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    if (!is_model[id] && !removed[id] && !graph.nodes[id].attributes.empty()) needed.push_back(id);
  }
  for (std::vector<bool> seen = is_model; !needed.empty();) {
    const std::size_t id = needed.back();
    needed.pop_back();
    if (seen[id]) continue;
    seen[id] = true;
    removed[id] = false;
    needed.insert(needed.end(), parents[id].begin(), parents[id].end());
  }
  remove_nodes(graph, removed);
}

void remove_nodes(ObjectGraph& graph, const std::vector<bool>& removed) {
  std::vector<bool> kept = reachable(graph, {0}, removed);
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    if (!kept[id]) continue;
    ObjectGraph::Node& node = graph.nodes[id];
    std::erase_if(node.children, [&](const Edge& edge) { return removed[edge.node]; });
    std::erase_if(node.slots,
                  [&](const auto& slot) { return removed[slot.node] || !kept[slot.variable]; });
    for (const ObjectGraph::Slot& slot : node.slots) kept[slot.node] = true;
  }
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    if (!kept[id]) graph.nodes[id] = {};
  }
}

void move_object(ObjectGraph& graph, const Edit::Rename& rename) {
  std::vector<std::string> from = split_path(short_key(rename.from));
  std::vector<std::string> to = split_path(short_key(rename.to));
  const auto object = node_at(graph, from);
  if (!object) refuse_unknown_path(graph, from, rename.from);

  std::vector<Edge> moved;
  if (from.empty()) {
    auto& children = graph.nodes[0].children;
    const auto stays = [](const Edge& edge) { return edge.name == save_counter; };
    const auto first_moved = std::stable_partition(children.begin(), children.end(), stays);
    moved.assign(first_moved, children.end());
    children.erase(first_moved, children.end());
  } else {
    const std::string name = from.back();
    from.pop_back();
    std::erase_if(graph.nodes[*node_at(graph, from)].children,
                  [&](const Edge& edge) { return edge.name == name; });
    if (!to.empty()) {
      moved = {{to.back(), *object}};
      to.pop_back();
    } else if (graph.nodes[*object].children.empty()) {
      refuse(quote(rename.from) + " needs a new name");
    } else {
      moved = graph.nodes[*object].children;
    }
  }

  std::size_t parent = 0;
  for (const std::string& name : to) {
    if (!graph.nodes[parent].child(name)) {
      graph.nodes[parent].children.push_back({name, graph.nodes.size()});
      graph.nodes.emplace_back();
    }
    parent = *graph.nodes[parent].child(name);
  }
  for (Edge& edge : moved) {
    const auto present = graph.nodes[parent].child(edge.name);
    if (present && *present != edge.node) {
      refuse(fmt::format("cannot rename {}: there is already an object {} there",
                         quote(rename.from), quote(edge.name)),
             "rename that one first");
    }
    if (!present) graph.nodes[parent].children.push_back(std::move(edge));
  }
  for (ObjectGraph::Node& node : graph.nodes) {
    for (ObjectGraph::Attribute& attribute : node.attributes)
      attribute.key = moved_key(attribute.key, rename);
  }
}

std::string moved_key(const std::string& key, const Edit::Rename& rename) {
  if (key.find(attributes_marker) == std::string::npos || short_key(key) == save_counter)
    return key;
  const std::string from = key_scope(rename.from);
  const std::string to = key_scope(rename.to);
  const auto move = [&](std::string path) {
    // What belongs to a hoisted object itself keeps its key, which needs a path before the marker.
    if (path.starts_with(from) && !(to.empty() && path.substr(from.size()).starts_with('.')))
      path.replace(0, from.size(), to);
    return path;
  };
  const std::size_t slot = key.find(slot_marker);
  if (slot == std::string::npos) return move(key);
  const std::size_t optimizer = slot + slot_marker.size();
  return move(key.substr(0, optimizer)) + move(key.substr(optimizer));
}

}  // namespace tfkeep::checkpoints
