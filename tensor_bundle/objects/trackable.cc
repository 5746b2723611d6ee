#include <tfkeep/checkpoint.h>

#include <utility>

#include "base/require.h"
#include "base/text.h"

namespace tfkeep {

Trackable& Trackable::make_node() { return *owned_.emplace_back(std::make_unique<Trackable>()); }

void Trackable::remove_all() {
  children_.clear();
  slots_.clear();
  owned_.clear();
  missing_.clear();
  mismatched_.clear();
}

void Trackable::link(const std::string& name, Trackable& shared) {
  if (name.empty() || !is_utf8(name))
    refuse("an object cannot be named " + quote(name), "TensorFlow needs UTF-8 text");
  if (!children_.emplace(name, &shared).second)
    refuse("this object already has a child named " + quote(name));
}

Trackable& Trackable::child(const std::string& name) {
  if (!children_.contains(name)) link(name, make_node());
  return *children_[name];
}

Trackable& Trackable::add(const std::string& name, Variable variable, std::string own_name) {
  Trackable& node = make_node();
  node.variable_ = std::move(variable);
  node.own_name_ = std::move(own_name);
  link(name, node);
  return node;
}

Trackable& Trackable::add_mirrored(const std::string& name, Variable copy, Mirror mirror,
                                   std::string own_name) {
  Trackable& node = add(name, std::move(copy), std::move(own_name));
  node.mirror_ = std::move(mirror);
  return node;
}

std::map<const void*, Trackable*> Trackable::variables_by_address() {
  std::map<const void*, Trackable*> nodes;
  if (variable_) nodes[mirror_ ? mirror_->original : variable_->parts()[0].tensor.address()] = this;
  for (const auto& node : owned_) nodes.merge(node->variables_by_address());
  return nodes;
}

Trackable& Trackable::add_state(const std::string& name, std::function<std::string()> serialize,
                                std::function<void(std::string_view)> deserialize,
                                std::string own_name) {
  Trackable& node = make_node();
  node.own_name_ = std::move(own_name);
  node.serialize_ = std::move(serialize);
  node.deserialize_ = std::move(deserialize);
  link(name, node);
  return node;
}

void Trackable::add_slot(const Trackable& variable, const std::string& name, Variable slot,
                         std::string own_name) {
  Trackable& node = make_node();
  node.variable_ = std::move(slot);
  node.own_name_ = std::move(own_name);
  slots_.push_back({&variable, name, &node});
}

}  // namespace tfkeep
