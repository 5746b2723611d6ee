#pragma once

#include <tfkeep/tensor_source.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfkeep {

/// The string tensor in which an object-based checkpoint keeps its graph.
inline constexpr std::string_view object_graph_key = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// The objects of the program that saved a checkpoint. TensorFlow restores by following these
/// edges from the root, node 0, not by the tensors' keys.
struct ObjectGraph {
  struct Edge {
    std::string name;
    std::size_t node = 0;
  };
  struct Attribute {
    std::string name;           ///< "VARIABLE_VALUE" for a variable.
    std::string variable_name;  ///< What the program called it, such as "dense/kernel"; not unique.
    std::string key;            ///< Its tensor, or the stem of several, as for a lookup table.
    std::string other_fields;   ///< Serialized fields that tfkeep only passes on.
  };
  struct Slot {
    std::size_t variable = 0;
    std::string name;
    std::size_t node = 0;
  };
  /// What all the values at and below a node are for, where the program has said so.
  enum class Purpose { Unstated, Optimizer, Bookkeeping };
  struct Node {
    std::vector<Edge> children;
    std::vector<Attribute> attributes;
    std::vector<Slot> slots;  ///< Of an optimizer.
    std::string other_fields;
    /// How a Python object's children go together again. TensorFlow skips this and the purpose.
    std::string layout;
    Purpose purpose = Purpose::Unstated;

    [[nodiscard]] std::optional<std::size_t> child(std::string_view name) const;
  };

  /// Never empty, and every number in it is a node's.
  std::vector<Node> nodes{1};

  /// nullopt for a name-based checkpoint. Throws Corrupt if the graph is malformed, and
  /// Unsupported if it is thousands of levels deep.
  static std::optional<ObjectGraph> of(const TensorSource& checkpoint);
  [[nodiscard]] std::string serialize() const;
};

/// The tensors that hold an attribute: the one under its key, or all that the key is a stem of.
std::vector<const TensorInfo*> tensors_of(const TensorSource& checkpoint,
                                          const ObjectGraph::Attribute& attribute);

/// An edge's name as it appears in keys, where "." becomes ".." and "/" becomes ".S"; and back.
std::string escape_edge_name(std::string_view name);
std::string unescape_edge_name(std::string_view escaped);

/// What parts an object's path from the attribute's name in a key, and a variable's from a slot's.
inline constexpr std::string_view attributes_marker = "/.ATTRIBUTES/";
inline constexpr std::string_view slot_marker = "/.OPTIMIZER_SLOT/";
/// Keras 3's optimizers list their weights here, and may be their only parent.
inline constexpr std::string_view trained_weights_edge = "_trainable_variables";

}  // namespace tfkeep
