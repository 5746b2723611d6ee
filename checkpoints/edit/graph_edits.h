#pragma once

#include <tfkeep/checkpoint_edit.h>
#include <tfkeep/object_graph.h>

#include <string>
#include <vector>

namespace tfkeep::checkpoints {

/// Cuts out the optimizers, except for the edges that are some weight's only way from the root.
void cut_optimizers(ObjectGraph& graph);

/// Cuts every edge and slot that leads to one of the `removed` nodes, and empties what is then out
/// of reach. Nodes keep their numbers.
void remove_nodes(ObjectGraph& graph, const std::vector<bool>& removed);

/// Moves the object at one path to another, and changes the attributes' keys to match.
/// An empty `to` puts its children at the root; an empty `from` puts the root's under `to`.
void move_object(ObjectGraph& graph, const Edit::Rename& rename);

/// The key of a tensor after move_object().
std::string moved_key(const std::string& key, const Edit::Rename& rename);

}  // namespace tfkeep::checkpoints
