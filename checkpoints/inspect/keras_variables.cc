#include "checkpoints/inspect/keras_variables.h"

#include <algorithm>

#include "base/text.h"
#include "checkpoints/catalog/standard_names.h"
#include "formats/keras/keras_files.h"

namespace tfkeep::checkpoints {
namespace {

using LayerVariables = std::vector<const TensorCatalog::Entry*>;

/// By a layer's name after those of the layers around it, as in "encoder/lstm_cell".
using VariablesByLayer = std::map<std::string, LayerVariables, std::less<>>;

std::string nested_layer_name(const TensorSource& file, std::string_view path) {
  std::string name;
  for (; !path.empty(); path = scope_of(path)) {
    const auto named = file.origin().layer_names.find(path);
    if (named != file.origin().layer_names.end())
      name.insert(0, named->second + (name.empty() ? "" : "/"));
  }
  return name;
}

VariablesByLayer weights_by_layer(const TensorCatalog& catalog, const auto& layer_of) {
  VariablesByLayer layers;
  for (const TensorCatalog::Entry& entry : catalog.entries()) {
    // Only a list's keys tell an order.
    const std::string_view key = short_key(entry.tensor->name);
    if (entry.role == Role::Weight && std::ranges::all_of(last_part(key), is_digit))
      layers[std::string(layer_of(entry))].push_back(&entry);
  }
  for (auto& [name, variables] : layers) {
    std::ranges::sort(variables, precedes_by_number,
                      [](const auto* entry) -> std::string_view { return entry->tensor->name; });
  }
  layers.erase("");
  return layers;
}

/// An export may put the model's name first, or leave out a layer that was not yet around this one.
bool is_same_layer(const std::string& one, const std::string& other) {
  return one.ends_with('/' + other) || other.ends_with('/' + one);
}

}  // namespace

VariableNames keras_variable_names(const TensorCatalog& file, const TensorCatalog& exported) {
  if (file.source().origin().layer_names.empty()) return {};
  const VariablesByLayer ours = weights_by_layer(file, [&](const TensorCatalog::Entry& entry) {
    return nested_layer_name(file.source(),
                             formats::keras_layer_of(entry.tensor->name).value_or(""));
  });
  const VariablesByLayer theirs = weights_by_layer(
      exported, [](const TensorCatalog::Entry& entry) { return scope_of(entry.readable_name); });
  std::multimap<std::string_view, const VariablesByLayer::value_type*> unmatched;
  for (const auto& layer : theirs) {
    if (!ours.contains(layer.first)) unmatched.emplace(last_part(layer.first), &layer);
  }
  VariableNames names;
  for (const auto& [layer, variables] : ours) {
    std::vector<const LayerVariables*> fitting;
    if (const auto same = theirs.find(layer); same != theirs.end()) {
      fitting.push_back(&same->second);
    } else {
      for (auto [next, end] = unmatched.equal_range(last_part(layer)); next != end; ++next) {
        if (is_same_layer(layer, next->second->first)) fitting.push_back(&next->second->second);
      }
    }
    if (fitting.size() != 1 || fitting[0]->size() != variables.size()) continue;
    for (std::size_t at = 0; at < variables.size(); ++at)
      names.emplace(variables[at]->tensor, (*fitting[0])[at]->readable_name);
  }
  return names;
}

}  // namespace tfkeep::checkpoints
