#include <tfkeep/object_graph.h>

#include <fmt/core.h>
#include <tfkeep/checkpoint.pb.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "base/threads/forks.h"
#include "formats/arrays/shard_files.h"

namespace tfkeep {
namespace {

/// Reflection takes global locks.
std::string unknown_fields_of(const google::protobuf::Message& message, const PostponedForks&) {
  std::string fields;
  message.GetReflection()->GetUnknownFields(message).SerializeToString(&fields);
  return fields;
}

/// The bytes in the paths of all nodes together, which grow with the square of the graph's depth.
std::uint64_t size_of_paths(const ObjectGraph& graph) {
  std::vector<std::uint64_t> sizes(graph.nodes.size());
  std::vector<std::size_t> queue{0};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    for (const ObjectGraph::Edge& edge : graph.nodes[queue[next]].children) {
      if (edge.node == 0 || sizes[edge.node] != 0) continue;
      sizes[edge.node] = sizes[queue[next]] + edge.name.size() + 1;
      queue.push_back(edge.node);
    }
  }
  return std::reduce(sizes.begin(), sizes.end());
}

}  // namespace

std::optional<std::size_t> ObjectGraph::Node::child(std::string_view name) const {
  const auto edge = std::ranges::find(children, name, &Edge::name);
  if (edge == children.end()) return std::nullopt;
  return edge->node;
}

std::optional<ObjectGraph> ObjectGraph::of(const TensorSource& checkpoint) {
  const TensorInfo* stored = checkpoint.find(object_graph_key);
  if (stored == nullptr) return std::nullopt;
  const auto require_sound = [&](bool sound, const char* fault) {
    if (sound) return;
    throw Error(ErrorCode::Corrupt, Location{checkpoint.origin().path},
                std::string("the object graph ") + fault, formats::checkpoint_remedy);
  };
  require_sound(stored->dtype == DType::String && stored->shape.element_count() == 1,
                "is not one string");
  proto::ObjectGraph message;
  require_sound(message.ParseFromString(checkpoint.read(object_graph_key).strings()[0]),
                "cannot be parsed");
  const auto checked = [&](std::int32_t id) {
    require_sound(id >= 0 && id < message.nodes_size(), "refers to a node that it does not have");
    return static_cast<std::size_t>(id);
  };

  const PostponedForks postponed;
  ObjectGraph graph;
  graph.nodes.resize(std::max(message.nodes_size(), 1));
  for (int id = 0; id < message.nodes_size(); ++id) {
    const auto& from = message.nodes(id);
    Node& node = graph.nodes[id];
    for (const auto& edge : from.children())
      node.children.push_back({edge.name(), checked(edge.node())});
    for (const auto& attribute : from.attributes()) {
      node.attributes.push_back({attribute.name(), attribute.variable_name(), attribute.key(),
                                 unknown_fields_of(attribute, postponed)});
    }
    for (const auto& slot : from.slots()) {
      node.slots.push_back({checked(slot.variable()), slot.name(), checked(slot.node())});
    }
    node.other_fields = unknown_fields_of(from, postponed);
    node.layout = from.layout();
    node.purpose = static_cast<Purpose>(from.purpose());
  }
  // The graph itself spells out the path of every node that has a value.
  const std::uint64_t limit = (std::uint64_t{128} << 20) + 16 * stored->bytes;
  if (size_of_paths(graph) > limit) {
    throw Error(ErrorCode::Unsupported, Location{checkpoint.origin().path},
                fmt::format("the object graph is so deep that its paths pass the limit of {}",
                            byte_size(limit)));
  }
  return graph;
}

std::string ObjectGraph::serialize() const {
  proto::ObjectGraph message;
  for (const Node& node : nodes) {
    auto& to = *message.add_nodes();
    to.ParseFromString(node.other_fields);
    if (!node.layout.empty()) to.set_layout(node.layout);
    to.set_purpose(static_cast<std::int32_t>(node.purpose));
    for (const Edge& edge : node.children) {
      auto& added = *to.add_children();
      added.set_node(static_cast<std::int32_t>(edge.node));
      added.set_name(edge.name);
    }
    for (const Attribute& attribute : node.attributes) {
      auto& added = *to.add_attributes();
      added.ParseFromString(attribute.other_fields);
      added.set_name(attribute.name);
      added.set_variable_name(attribute.variable_name);
      added.set_key(attribute.key);
    }
    for (const Slot& slot : node.slots) {
      auto& added = *to.add_slots();
      added.set_variable(static_cast<std::int32_t>(slot.variable));
      added.set_name(slot.name);
      added.set_node(static_cast<std::int32_t>(slot.node));
    }
  }
  return message.SerializeAsString();
}

std::vector<const TensorInfo*> tensors_of(const TensorSource& checkpoint,
                                          const ObjectGraph::Attribute& attribute) {
  if (const TensorInfo* exact = checkpoint.find(attribute.key)) return {exact};
  std::vector<const TensorInfo*> found;
  if (attribute.key.find(attributes_marker) == std::string::npos) return found;
  const std::vector<TensorInfo>& all = checkpoint.tensors();
  for (auto tensor = std::ranges::lower_bound(all, attribute.key, {}, &TensorInfo::name);
       tensor != all.end() && tensor->name.starts_with(attribute.key); ++tensor) {
    found.push_back(&*tensor);
  }
  return found;
}

std::string escape_edge_name(std::string_view name) {
  std::string escaped;
  for (const char letter : name) {
    if (letter == '.' || letter == '/') escaped += '.';
    escaped += letter == '/' ? 'S' : letter;
  }
  return escaped;
}

std::string unescape_edge_name(std::string_view escaped) {
  std::string name;
  for (std::size_t at = 0; at < escaped.size(); ++at) {
    const std::string_view pair = escaped.substr(at, 2);
    name += pair == ".S" ? '/' : escaped[at];
    if (pair == ".S" || pair == "..") ++at;
  }
  return name;
}

}  // namespace tfkeep
