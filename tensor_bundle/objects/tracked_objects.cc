#include "tensor_bundle/objects/tracked_objects.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "tensor_bundle/bundle/readers.h"
#include "tensor_bundle/objects/save_job.h"

namespace tfkeep {
using namespace tensor_bundle;

namespace {

/// Tensors that no program is expected to restore.
bool describes_the_checkpoint(std::string_view key) {
  return key == object_graph_key || key.ends_with("/.ATTRIBUTES/OBJECT_CONFIG_JSON");
}

/// The slots of the checkpoint's optimizers, even those that the program lacks.
void add_slot_tensors(const TensorSource& checkpoint, std::set<const TensorInfo*>& tensors) {
  for (const TensorInfo& tensor : checkpoint.tensors()) {
    if (tensor.name.find(slot_marker) != std::string::npos) tensors.insert(&tensor);
  }
}

bool holds_unused(const TensorSource& checkpoint, const ObjectGraph::Node& node,
                  const std::set<const TensorInfo*>& used) {
  for (const ObjectGraph::Attribute& attribute : node.attributes) {
    for (const TensorInfo* tensor : tensors_of(checkpoint, attribute)) {
      if (!used.contains(tensor) && !describes_the_checkpoint(tensor->name)) return true;
    }
  }
  return false;
}

/// Whether a tensor that nothing restores lies at or below `first`. Skips what `seen` has.
bool leads_to_unused(const TensorSource& checkpoint, const ObjectGraph& stored, std::size_t first,
                     const std::set<const TensorInfo*>& used, std::vector<bool>& seen) {
  for (std::vector<std::size_t> pending{first}; !pending.empty();) {
    const std::size_t node = pending.back();
    pending.pop_back();
    if (seen[node]) continue;
    seen[node] = true;
    if (holds_unused(checkpoint, stored.nodes[node], used)) return true;
    for (const ObjectGraph::Edge& edge : stored.nodes[node].children) pending.push_back(edge.node);
  }
  return false;
}

/// Tied weights may come as several tensors over one memory. That is filled once, and they are
/// mismatched if the checkpoint has different values for them.
void drop_second_names(const TensorSource& checkpoint, std::vector<Assignment>& assignments,
                       RestoreReport& report) {
  std::unordered_map<const void*, const TensorInfo*> first_at;
  std::erase_if(assignments, [&](const Assignment& each) {
    const Tensor& target = each.variable->parts()[0].tensor;
    if (target.holds_strings() || target.element_count() == 0 ||
        target.shape() != each.stored->shape)
      return false;
    const auto [first, is_new] = first_at.emplace(target.address(), each.stored);
    if (is_new || first->second->bytes != each.stored->bytes) return false;
    if (!std::ranges::equal(checkpoint.read(first->second->name).bytes(),
                            checkpoint.read(each.stored->name).bytes())) {
      report.mismatched.push_back(
          fmt::format("{} and {} differ in the checkpoint, but share their memory in the program",
                      quote(first->second->name), quote(each.stored->name)));
    }
    return true;
  });
}

}  // namespace

Trackable::Tree::Tree(const Trackable& root) {
  graph_.nodes.clear();
  std::unordered_map<const Trackable*, std::size_t> ids{{&root, add_node(root, "")}};
  for (std::size_t id = 0; id < objects_.size(); ++id) {
    for (const auto& [name, child] : objects_[id]->children_) {
      if (!ids.contains(child))
        ids[child] = add_node(*child, paths_[id] + (id == 0 ? "" : "/") + escape_edge_name(name));
      graph_.nodes[id].children.push_back({name, ids[child]});
    }
  }
  first_slot_ = objects_.size();
  for (std::size_t id = 0; id < first_slot_; ++id) {
    for (const Slot& slot : objects_[id]->slots_) {
      const auto variable = ids.find(slot.variable);
      if (variable == ids.end()) {
        refuse(fmt::format("the slot {} of {} is for a variable that is not in the checkpoint",
                           quote(slot.name), quote(paths_[id])));
      }
      const std::size_t node =
          add_node(*slot.node, fmt::format("{}{}{}/{}", paths_[variable->second], slot_marker,
                                           paths_[id], escape_edge_name(slot.name)));
      graph_.nodes[id].slots.push_back({variable->second, slot.name, node});
    }
  }
}

std::size_t Trackable::Tree::add_node(const Trackable& object, std::string path) {
  ObjectGraph::Node& node = graph_.nodes.emplace_back();
  node.layout = object.layout_;
  node.purpose = object.purpose_;
  if (object.variable_ || object.serialize_) {
    const std::string name = object.variable_ ? "VARIABLE_VALUE" : "py_state";
    node.attributes.push_back({name, object.own_name_.empty() ? path : object.own_name_,
                               path + std::string(attributes_marker) + name});
  }
  objects_.push_back(&object);
  paths_.push_back(std::move(path));
  return objects_.size() - 1;
}

NamedVariables Trackable::Tree::values() const {
  NamedVariables values;
  values.emplace(object_graph_key, Tensor::scalar(graph_.serialize()));
  for (std::size_t id = 0; id < objects_.size(); ++id) {
    const Trackable& object = *objects_[id];
    for (const ObjectGraph::Attribute& attribute : graph_.nodes[id].attributes) {
      Variable value = object.variable_ ? *object.variable_ : Tensor::scalar(object.serialize_());
      if (!values.emplace(attribute.key, std::move(value)).second)
        refuse(quote(paths_[id]) + " was added twice");
    }
  }
  return values;
}

void Trackable::Tree::fetch_mirrors() const {
  for (const Trackable* object : objects_) {
    if (object->mirror_) object->mirror_->fetch();
  }
}

std::set<std::string_view> Trackable::Tree::snapshots() const {
  std::set<std::string_view> keys;
  for (std::size_t id = 0; id < objects_.size(); ++id) {
    if (!objects_[id]->is_snapshot_) continue;
    for (const ObjectGraph::Attribute& attribute : graph_.nodes[id].attributes)
      keys.insert(attribute.key);
  }
  return keys;
}

Trackable::Tree::Partners Trackable::Tree::pair_with(const ObjectGraph& stored,
                                                     RestoreReport& report) const {
  Partners partners(objects_.size());
  partners[0] = 0;
  std::vector<std::size_t> paired{0};
  for (std::size_t next = 0; next < paired.size(); ++next) {
    std::map<std::string_view, std::size_t> theirs;
    for (const auto& edge : stored.nodes[*partners[paired[next]]].children)
      theirs.emplace(edge.name, edge.node);
    for (const auto& edge : graph_.nodes[paired[next]].children) {
      const auto found = theirs.find(edge.name);
      if (found == theirs.end() || partners[edge.node] == found->second) continue;
      if (partners[edge.node]) {
        // An optimizer that was built with its weights in another order would get others' slots.
        const std::string path = paths_[paired[next]] + "/" + escape_edge_name(edge.name);
        if ((path + paths_[edge.node]).find(trained_weights_edge) != std::string::npos) {
          report.mismatched.push_back(
              fmt::format("{} is also {}, but the checkpoint has two variables there",
                          paths_[edge.node], path));
        }
        continue;
      }
      partners[edge.node] = found->second;
      paired.push_back(edge.node);
    }
  }
  for (const std::size_t id : paired) {
    std::map<std::pair<std::optional<std::size_t>, std::string_view>, std::size_t> theirs;
    for (const auto& slot : stored.nodes[*partners[id]].slots)
      theirs[{slot.variable, slot.name}] = slot.node;
    for (const auto& slot : graph_.nodes[id].slots) {
      const auto found = theirs.find({partners[slot.variable], slot.name});
      if (found != theirs.end()) partners[slot.node] = found->second;
    }
  }
  return partners;
}

Trackable::Tree::Plans Trackable::Tree::plan_restores(const TensorSource& checkpoint,
                                                      const ObjectGraph& stored,
                                                      const Partners& partners,
                                                      RestoreReport& report) const {
  // So far, only an optimizer with its weights in another order has been reported.
  const bool slots_belong_to_others = !report.mismatched.empty();
  std::unordered_map<const Trackable*, std::optional<std::size_t>> by_object;
  const auto partner_of = [&](const Trackable& object) {
    // Filled on first use, since few restores ask.
    for (std::size_t id = by_object.size(); id < objects_.size(); ++id)
      by_object[objects_[id]] = partners[id];
    return by_object.at(&object);
  };
  Plans plans;
  for (std::size_t id = 0; id < first_slot_; ++id) {
    if (!objects_[id]->planner_ || !partners[id]) continue;
    RestorePlan plan =
        objects_[id]->planner_({checkpoint, stored, *partners[id], paths_[id], partner_of});
    std::ranges::move(plan.missing, std::back_inserter(report.missing));
    std::ranges::move(plan.mismatched, std::back_inserter(report.mismatched));
    plans.used.insert(plans.used.end(), plan.used.begin(), plan.used.end());
    if (plan.fill && !slots_belong_to_others) plans.fills.push_back(std::move(plan.fill));
    for (std::vector<std::size_t> parents{id}; !parents.empty();) {
      const std::size_t parent = parents.back();
      parents.pop_back();
      for (const ObjectGraph::Edge& edge : graph_.nodes[parent].children) {
        if (edge.name != trained_weights_edge && plans.covered.insert(edge.node).second)
          parents.push_back(edge.node);
      }
    }
  }
  return plans;
}

std::vector<const TensorInfo*> Trackable::Tree::find_values(
    const TensorSource& checkpoint, const std::optional<ObjectGraph>& stored,
    const Partners& partners) const {
  std::vector<const TensorInfo*> values(objects_.size());
  for (std::size_t id = 0; id < objects_.size(); ++id) {
    for (const ObjectGraph::Attribute& ours : graph_.nodes[id].attributes) {
      if (!stored) {
        values[id] = checkpoint.find(ours.variable_name);
      } else if (partners[id]) {
        const auto& theirs = stored->nodes[*partners[id]].attributes;
        const auto found = std::ranges::find(theirs, ours.name, &ObjectGraph::Attribute::name);
        if (found != theirs.end()) values[id] = checkpoint.find(found->key);
      }
    }
  }
  return values;
}

std::set<Gate*> Trackable::Tree::gates() const {
  std::set<Gate*> gates;
  for (const Trackable* object : objects_) {
    for (const auto& gate : object->gates_) gates.insert(gate.get());
  }
  return gates;
}

std::vector<std::pair<std::size_t, const TensorInfo*>> Trackable::Tree::second_values(
    const TensorSource& checkpoint, const ObjectGraph& stored, const Partners& partners,
    const Plans& plans) const {
  std::vector<std::pair<std::size_t, std::size_t>> pending{{0, 0}};
  std::set<std::pair<std::size_t, std::size_t>> seen;
  std::vector<bool> is_met(objects_.size());
  std::vector<std::pair<std::size_t, const TensorInfo*>> values;
  while (!pending.empty()) {
    const auto [ours, theirs] = pending.back();
    pending.pop_back();
    const bool is_partner = partners[ours] == theirs;
    if (plans.covered.contains(ours) || objects_[ours]->planner_ ||
        (is_partner ? is_met[ours] : !seen.emplace(ours, theirs).second))
      continue;
    if (is_partner) is_met[ours] = true;
    const ObjectGraph::Node& node = stored.nodes[theirs];
    for (const ObjectGraph::Attribute& attribute : node.attributes) {
      const TensorInfo* const value = checkpoint.find(attribute.key);
      if (!is_partner && objects_[ours]->variable_ && value != nullptr)
        values.emplace_back(ours, value);
    }
    const std::vector<ObjectGraph::Edge>& edges = graph_.nodes[ours].children;
    for (const ObjectGraph::Edge& edge : node.children) {
      const auto own = std::ranges::lower_bound(edges, edge.name, {}, &ObjectGraph::Edge::name);
      if (own != edges.end() && own->name == edge.name) pending.emplace_back(own->node, edge.node);
    }
  }
  return values;
}

void Trackable::Tree::report_left_out(const TensorSource& checkpoint, const ObjectGraph& stored,
                                      const Partners& partners, const Plans& plans,
                                      const std::set<const TensorInfo*>& used,
                                      RestoreReport& report) const {
  // What the program has elsewhere is judged there.
  std::vector<bool> seen(stored.nodes.size());
  for (const auto& partner : partners) {
    if (partner) seen[*partner] = true;
  }
  for (std::size_t id = 1; id < first_slot_; ++id) {
    const Trackable& object = *objects_[id];
    const bool is_empty = object.children_.empty() && object.slots_.empty() &&
                          graph_.nodes[id].attributes.empty() && !object.planner_ &&
                          object.layout_.empty();
    if (!partners[id] || plans.covered.contains(id) || !(object.is_container_ || is_empty))
      continue;
    const ObjectGraph::Node& theirs = stored.nodes[*partners[id]];
    if (holds_unused(checkpoint, theirs, used))
      report.mismatched.push_back(paths_[id] + " is a variable in the checkpoint only");
    for (const ObjectGraph::Edge& edge : theirs.children) {
      if (object.children_.contains(edge.name) ||
          !leads_to_unused(checkpoint, stored, edge.node, used, seen))
        continue;
      report.mismatched.push_back(
          fmt::format("{} has an item {} in the checkpoint, and none in the program", paths_[id],
                      quote(edge.name)));
    }
  }
}

RestoreReport Trackable::Tree::restore(const TensorSource& checkpoint,
                                       const std::optional<ObjectGraph>& stored,
                                       const CheckpointOptions& options,
                                       const std::function<void()>& after_variables) const {
  RestoreReport report;
  const Partners partners = stored ? pair_with(*stored, report) : Partners();
  const Plans plans = stored ? plan_restores(checkpoint, *stored, partners, report) : Plans();
  for (const Trackable* object : objects_) {
    std::ranges::copy(object->missing_, std::back_inserter(report.missing));
    std::ranges::copy(object->mismatched_, std::back_inserter(report.mismatched));
  }
  const std::vector<const TensorInfo*> values = find_values(checkpoint, stored, partners);
  std::set<const TensorInfo*> used(values.begin(), values.end());
  used.insert(plans.used.begin(), plans.used.end());
  if (options.skip_slot_variables) add_slot_tensors(checkpoint, used);
  for (const TensorInfo& tensor : checkpoint.tensors()) {
    if (!used.contains(&tensor) && !describes_the_checkpoint(tensor.name))
      report.unused.push_back(tensor.name);
  }
  if (stored && !report.unused.empty())
    report_left_out(checkpoint, *stored, partners, plans, used, report);

  std::vector<Assignment> assignments;
  std::vector<Assignment> checked_first;
  std::map<std::size_t, Variable> states;
  std::vector<const Mirror*> mirrors;
  const std::size_t end = options.skip_slot_variables ? first_slot_ : objects_.size();
  for (std::size_t id = 0; id < end; ++id) {
    if (graph_.nodes[id].attributes.empty() || plans.covered.contains(id)) continue;
    if (values[id] == nullptr) {
      // TensorFlow's write() leaves the counter out.
      if (paths_[id] != save_counter_name) report.missing.push_back(paths_[id]);
      continue;
    }
    const auto& variable = objects_[id]->variable_;
    const Assignment assignment{
        values[id], variable ? &*variable : &states.emplace(id, Tensor::scalar("")).first->second};
    if (auto mismatch = assignment.mismatch()) {
      report.mismatched.push_back(std::move(*mismatch));
      states.erase(id);
    } else {
      const auto& mirror = objects_[id]->mirror_;
      (mirror && mirror->check ? checked_first : assignments).push_back(assignment);
      if (mirror) mirrors.push_back(&*mirror);
    }
  }
  if (stored && !report.unused.empty()) {
    for (const auto& [id, value] : second_values(checkpoint, *stored, partners, plans)) {
      const Assignment second{value, &*objects_[id]->variable_};
      if (auto mismatch = second.mismatch()) {
        report.mismatched.push_back(std::move(*mismatch));
      } else if (second.variable->parts().size() == 1 &&
                 second.variable->dtype() != DType::String) {
        assignments.push_back(second);  // Only to be compared with the first.
      }
    }
  }
  drop_second_names(checkpoint, assignments, report);
  try {
    if (!options.allow_partial) report.assert_existing_objects_matched();
  } catch (const Error& error) {
    throw Error(error.code(), Location{checkpoint.origin().path}, error.cause(),
                "set allow_partial to restore the rest");
  }

  // Nothing has changed so far, and a mirror's check is the last chance to refuse.
  if (!checked_first.empty()) fill_variables(checkpoint, checked_first);
  for (const Mirror* mirror : mirrors) {
    if (mirror->check) mirror->check();
  }
  fill_variables(checkpoint, assignments);
  for (const Mirror* mirror : mirrors) mirror->put();
  for (const auto& fill : plans.fills) fill();
  after_variables();
  for (const auto& [id, state] : states)
    objects_[id]->deserialize_(state.parts()[0].tensor.strings()[0]);
  for (const Trackable* object : objects_) {
    if (object->after_restore_) object->after_restore_();
  }
  return report;
}

}  // namespace tfkeep
