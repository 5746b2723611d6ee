#include "cli/ckpt/scope_tree.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/text.h"
#include "cli/ckpt/shared.h"
#include "cli/table.h"

namespace tfkeep::cli::ckpt {
namespace {

// Deeper parts of a name stay together, which bounds the recursion.
constexpr int deepest = 32;

struct Scope {
  std::string name;
  Totals totals;
  const TensorInfo* tensor = nullptr;
  std::vector<Scope> children;  // In the order met, which is the order asked for.
  std::map<std::string, std::size_t> places;

  Scope& child(const std::string& part) {
    const auto [place, added] = places.emplace(part, children.size());
    if (added) children.push_back({part});
    return children[place->second];
  }
};

/// Where the part that starts at `begin` ends: at a slash or, as in PyTorch's names, at a dot. An
/// object graph's keys have ".OPTIMIZER_SLOT" as one part, ".." for a dot and ".S" for a slash.
std::size_t end_of_part(const std::string& name, std::size_t begin, bool has_graph) {
  if (begin < name.size() && name[begin] == '/') return begin;
  std::size_t end = name.find_first_of("/.", begin + 1);
  while (has_graph && end != std::string::npos && name.compare(end, 2, ".S") == 0)
    end = name.find_first_of("/.", end + 1);
  return end != std::string::npos && name.compare(end, 2, "..") == 0 ? end + 1 : end;
}

void insert(Scope& root, const std::string& name, const TensorInfo& tensor, bool has_graph) {
  Scope* scope = &root;
  std::size_t at = 0;
  for (int level = 0; level < deepest; ++level) {
    const std::size_t end = end_of_part(name, at, has_graph);
    if (end == std::string::npos) break;
    scope = &scope->child(name.substr(at, end + 1 - at));
    scope->totals.add(tensor);
    at = end + 1;
  }
  scope->children.emplace_back(Scope{.name = name.substr(at), .tensor = &tensor})
      .totals.add(tensor);
}

void add_rows(Table& table, Scope& parent, const std::string& indent, std::uint64_t level,
              std::uint64_t depth, bool largest_first) {
  if (largest_first)
    std::ranges::stable_sort(parent.children, std::greater{},
                             [](const Scope& scope) { return scope.totals.bytes; });
  for (Scope& child : parent.children) {
    const bool last = &child == &parent.children.back();
    std::string label = indent + (level == 1 ? "" : last ? "└─ " : "├─ ") + child.name;
    Scope* scope = &child;
    while (depth == 0 && scope->children.size() == 1)
      label += (scope = scope->children.data())->name;
    table.add_row({label,
                   scope->tensor != nullptr ? type_text(*scope->tensor)
                                            : counted(scope->totals.tensors, "tensor"),
                   with_separators(scope->totals.elements), byte_size(scope->totals.bytes)});
    if (level != depth)
      add_rows(table, *scope,
               indent + (level == 1 ? ""
                         : last     ? "   "
                                    : "│  "),
               level + 1, depth, largest_first);
  }
}

}  // namespace

void print_scope_tree(const TensorCatalog& catalog, const std::vector<const TensorInfo*>& tensors,
                      std::uint64_t depth, bool largest_first) {
  Scope root;
  for (const TensorInfo* tensor : tensors)
    insert(root, std::string(catalog.of(*tensor).best_name()), *tensor,
           catalog.graph().has_value());
  Table table({{"SCOPE", Table::Fit::Shorten},
               {"HOLDS", Table::Fit::Left, 1},
               {"ELEMENTS", Table::Fit::Right, 2},
               {"SIZE", Table::Fit::Right}});
  add_rows(table, root, "", 1, depth, largest_first);
  table.print();
}

}  // namespace tfkeep::cli::ckpt
