#include <tfkeep/tensor_catalog.h>

#include <fmt/core.h>
#include <tfkeep/cast.h>

#include <algorithm>
#include <utility>

#include "base/suggest.h"
#include "base/text.h"
#include "checkpoints/catalog/framework_names.h"
#include "checkpoints/catalog/graph_walks.h"
#include "checkpoints/catalog/name_pattern.h"
#include "checkpoints/catalog/standard_names.h"
#include "formats/resolver/model_folder.h"

namespace tfkeep {
using namespace checkpoints;

namespace {

/// Keras's metrics, which count within an epoch, and what the program has called bookkeeping.
std::vector<bool> bookkeeping_nodes(const ObjectGraph& graph) {
  std::vector<std::size_t> lists;
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    const ObjectGraph::Node& node = graph.nodes[id];
    if (node.purpose == ObjectGraph::Purpose::Bookkeeping) lists.push_back(id);
    const auto api = node.child("keras_api");
    if (const auto list = api ? graph.nodes[*api].child("metrics") : std::nullopt)
      lists.push_back(*list);
    const bool is_metric =
        (node.child("total") && node.child("count")) || node.child("true_positives");
    if (!is_metric) continue;
    for (const char* name : {"total", "count", "true_positives", "false_positives",
                             "true_negatives", "false_negatives"}) {
      const auto counter = node.child(name);
      if (counter && graph.nodes[*counter].children.empty()) lists.push_back(*counter);
    }
  }
  return reachable(graph, lists);
}

const TensorInfo* find_by_short_key(const TensorSource& source, std::string_view name) {
  const TensorInfo* exact = source.find(name);
  return exact != nullptr ? exact : source.find(std::string(name).append(value_ending));
}

auto readable_names_of(const std::vector<TensorCatalog::Entry>& entries) {
  return [&](std::size_t index) -> std::string_view { return entries[index].readable_name; };
}

}  // namespace

std::string_view role_name(Role role) noexcept {
  constexpr std::string_view names[] = {"weight", "optimizer", "bookkeeping"};
  return names[static_cast<int>(role)];
}

std::string_view short_key(std::string_view key) {
  return key.size() > value_ending.size() && key.ends_with(value_ending)
             ? key.substr(0, key.size() - value_ending.size())
             : key;
}

std::string path_of_key(std::string_view key) {
  const bool is_path = key.find(attributes_marker) != std::string_view::npos;
  return is_path ? unescape_edge_name(short_key(key)) : std::string(key);
}

TensorCatalog::TensorCatalog(const TensorSource& source, std::optional<ObjectGraph> graph)
    : source_(source), graph_(std::move(graph)) {
  entries_.reserve(source.tensors().size());
  for (const TensorInfo& tensor : source.tensors())
    entries_.push_back(
        {&tensor, is_bookkeeping(source, tensor) ? Role::Bookkeeping : Role::Weight});
  if (graph_) {
    describe_by_graph();
  } else {
    mark_optimizer_state(source, entries_);
    for (Entry& entry : entries_) {
      const TensorInfo& tensor = *entry.tensor;
      entry.role =
          (tensor.role ? tensor.role : framework_role(source, tensor)).value_or(entry.role);
      entry.readable_name = name_by_layers(source, tensor);
    }
  }
  index_readable_names();
  mark_quantized(entries_);
  mark_quantized_layers(entries_);
}

void TensorCatalog::describe_by_graph() {
  const OptimizerNodes optimizers(*graph_);
  const std::vector<bool> keeps_books = bookkeeping_nodes(*graph_);
  for (std::size_t id = 0; id < graph_->nodes.size(); ++id) {
    for (const ObjectGraph::Attribute& attribute : graph_->nodes[id].attributes) {
      for (const TensorInfo* tensor : tensors_of(source_, attribute)) {
        Entry& entry = entries_[static_cast<std::size_t>(tensor - source_.tensors().data())];
        entry.node = id;
        if (keeps_books[id]) entry.role = Role::Bookkeeping;
        if (optimizers.is_state[id]) entry.role = Role::Optimizer;
        // TensorFlow gives this name to each variable that has none.
        if (attribute.key == tensor->name && attribute.variable_name != "Variable")
          entry.readable_name = attribute.variable_name;
      }
    }
  }
}

void TensorCatalog::index_readable_names() {
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (!entries_[index].readable_name.empty()) by_readable_name_.push_back(index);
  }
  std::ranges::stable_sort(by_readable_name_, {}, readable_names_of(entries_));
  Entry* previous = nullptr;
  for (const std::size_t index : by_readable_name_) {
    Entry& entry = entries_[index];
    const TensorInfo* keyed = find_by_short_key(source_, entry.readable_name);
    entry.shares_readable_name = keyed != nullptr && keyed != entry.tensor;
    if (previous != nullptr && previous->readable_name == entry.readable_name)
      previous->shares_readable_name = entry.shares_readable_name = true;
    previous = &entry;
  }
}

std::string_view TensorCatalog::Entry::best_name() const {
  return readable_name.empty() || shares_readable_name ? short_key(tensor->name) : readable_name;
}

std::vector<std::string_view> TensorCatalog::known_names() const {
  std::vector<std::string_view> names;
  for (const Entry& entry : entries_) {
    names.push_back(short_key(entry.tensor->name));
    if (!entry.readable_name.empty()) names.emplace_back(entry.readable_name);
  }
  return names;
}

std::vector<const TensorInfo*> TensorCatalog::called(std::string_view name) const {
  if (const TensorInfo* keyed = find_by_short_key(source_, name)) return {keyed};
  if (name.ends_with(":0")) return called(name.substr(0, name.size() - 2));
  std::vector<const TensorInfo*> found;
  for (const std::size_t index :
       std::ranges::equal_range(by_readable_name_, name, {}, readable_names_of(entries_)))
    found.push_back(entries_[index].tensor);
  if (const auto node = graph_ ? node_at(*graph_, split_path(name)) : std::nullopt) {
    for (const ObjectGraph::Attribute& attribute : graph_->nodes[*node].attributes)
      std::ranges::copy(tensors_of(source_, attribute), std::back_inserter(found));
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

const TensorInfo& TensorCatalog::resolve(std::string_view name) const {
  const std::vector<const TensorInfo*> found = called(name);
  if (found.empty()) throw no_such_tensor(source_.origin().path, name, known_names());
  if (found.size() == 1) return *found[0];
  throw Error(ErrorCode::InvalidArgument, Location{source_.origin().path},
              fmt::format("{} tensors are called {}", found.size(), quote(name)),
              fmt::format("give a key, such as {} or {}", quote(short_key(found[0]->name)),
                          quote(short_key(found[1]->name))));
}

std::vector<const TensorInfo*> TensorCatalog::select(const NameFilter& filter) const {
  std::vector<bool> chosen(entries_.size(), filter.include.empty());
  const std::vector<std::string> paths =
      graph_ ? shortest_paths(*graph_, OptimizerNodes(*graph_).is_optimizer)
             : std::vector<std::string>();
  const auto mark = [&](const std::string& text, bool included) {
    const NamePattern pattern(text);
    const auto matches = [&](const Entry& entry) {
      if (pattern.matches(entry.readable_name)) return true;
      const std::string& key = entry.tensor->name;
      if (entry.role == Role::Weight && entry.node) {
        if (pattern.matches(paths[*entry.node])) return true;
        // Such a key does not make the weight a part of the optimizer.
        if (text != "*" && key.find(trained_weights_edge) != std::string::npos &&
            text.find(trained_weights_edge) == std::string::npos)
          return false;
      }
      return pattern.matches(key) || pattern.matches(short_key(key));
    };
    bool any = false;
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      if (!matches(entries_[index])) continue;
      chosen[index] = included;
      any = true;
    }
    if (any) return;
    const std::string suggestion = did_you_mean(text, known_names());
    throw Error(ErrorCode::NotFound, Location{source_.origin().path},
                "no tensor matches " + quote(text),
                suggestion.empty() ? "a pattern matches whole parts of a name; use * for the rest"
                                   : suggestion);
  };
  for (const std::string& pattern : filter.include) mark(pattern, true);
  for (const std::string& pattern : filter.exclude) mark(pattern, false);

  std::vector<const TensorInfo*> tensors;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (chosen[index]) tensors.push_back(entries_[index].tensor);
  }
  return tensors;
}

std::set<std::string_view> keys_matching(const std::vector<std::string>& patterns,
                                         std::span<const TensorCatalog> catalogs) {
  std::set<std::string_view> keys;
  for (const std::string& pattern : patterns) {
    std::size_t misses = 0;
    for (const TensorCatalog& catalog : catalogs) {
      try {
        for (const TensorInfo* tensor : catalog.select({.include = {pattern}}))
          keys.insert(tensor->name);
      } catch (const Error&) {
        if (++misses == catalogs.size()) throw;
      }
    }
  }
  return keys;
}

std::optional<std::int64_t> stored_step(const TensorSource& source) {
  if (source.origin().step) return source.origin().step;
  if (const auto step = formats::trainer_step(source.origin().path)) return step;
  std::vector<const TensorInfo*> counters;
  for (const TensorInfo& tensor : source.tensors()) {
    if (tensor.shape.rank() == 0 && (tensor.dtype == DType::Int64 || tensor.dtype == DType::Int32))
      counters.push_back(&tensor);
  }
  std::optional<std::int64_t> highest;
  const auto count_in = [&](const TensorInfo& counter) {
    const Tensor value = cast(source.read(counter.name), DType::Int64);
    highest = std::max(highest, std::optional(value.values<std::int64_t>()[0]));
  };
  // In order of trust. An optimizer that wraps another leaves its own count at 0.
  for (const std::string_view name : {"global_step", "_iterations", "iter", "iterations", "step"}) {
    for (const TensorInfo* counter : counters) {
      if (last_part(short_key(counter->name)) == name) count_in(*counter);
    }
    if (highest) return highest;
  }
  for (const TensorInfo& tensor : source.tensors()) {
    if (is_framework_counter(source, tensor)) count_in(tensor);
  }
  return highest ? highest : source.origin().epoch;
}

}  // namespace tfkeep
