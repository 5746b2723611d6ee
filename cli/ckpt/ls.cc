#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/failed_request.h"
#include "base/text.h"
#include "cli/ckpt/scope_tree.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/table.h"

namespace tfkeep::cli::ckpt {
namespace {

using Tensors = std::vector<const TensorInfo*>;

struct ListArguments {
  Path checkpoint;
  NameFilter filter;
  std::string role;
  std::string sort = "name";
  bool tree = false;
  std::uint64_t depth = 0;
  bool json = false;
};

struct Sums {
  Totals all;
  std::array<Totals, 3> by_role;
};

void write_totals(formats::JsonWriter& json, const Totals& totals) {
  json.begin_object()
      .field("tensors", totals.tensors)
      .field("elements", totals.elements)
      .field("bytes", totals.bytes)
      .end_object();
}

void print_json(const TensorSource& source, const TensorCatalog& catalog, const Tensors& tensors,
                const Sums& sums) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object()
      .field("path", source.origin().path.native())
      .field("format", source.origin().format)
      .key("tensors")
      .begin_array();
  for (const TensorInfo* tensor : tensors) {
    const TensorCatalog::Entry& entry = catalog.of(*tensor);
    write_tensor_fields(json.begin_object(), *tensor);
    json.field("role", role_name(entry.role));
    if (!entry.readable_name.empty()) json.field("variable", entry.readable_name);
    json.end_object();
    print(std::exchange(text, {}));
  }
  json.end_array().key("other_values").begin_array();
  for (const auto& [name, outline] : source.origin().other_values)
    json.begin_object().field("name", name).field("value", outline).end_object();
  write_totals(json.end_array().key("total"), sums.all);
  json.key("roles").begin_object();
  for (const Role role : {Role::Weight, Role::Optimizer, Role::Bookkeeping})
    write_totals(json.key(role_name(role)), sums.by_role[static_cast<int>(role)]);
  json.end_object().end_object().end_line();
  print(text);
}

void print_table(const TensorCatalog& catalog, const Tensors& tensors) {
  std::vector<Table::Column> columns{{"NAME", Table::Fit::Shorten},
                                     {"DTYPE", Table::Fit::Left, 2},
                                     {"SHAPE", Table::Fit::Left, 1},
                                     {"SIZE", Table::Fit::Right, 3}};
  const auto is_named = [](const TensorCatalog::Entry& entry) {
    return !entry.readable_name.empty();
  };
  if (catalog.graph() || std::ranges::any_of(catalog.entries(), is_named))
    columns.push_back({"VARIABLE", Table::Fit::Shorten});
  Table table(columns);
  // A pipe gets the exact keys; a terminal has no room for the ending that they all share.
  const bool shorten = terminal_width().has_value();
  for (const TensorInfo* tensor : tensors) {
    const TensorCatalog::Entry& entry = catalog.of(*tensor);
    table.add_row({shorten ? std::string(short_key(tensor->name)) : tensor->name,
                   std::string(tensor->stored_dtype()), tensor->shape.to_string(),
                   byte_size(tensor->bytes), entry.readable_name},
                  entry.role == Role::Weight ? Style::Plain : Style::Dim);
  }
  table.print();
}

void print_other_values(const TensorSource& source) {
  if (source.origin().other_values.empty()) return;
  Table table({{"NOT A TENSOR", Table::Fit::Shorten}, {"VALUE", Table::Fit::Shorten}});
  for (const auto& [name, outline] : source.origin().other_values)
    table.add_row({name, outline}, Style::Dim);
  print("\n");
  table.print();
}

void print_sums(const Sums& sums) {
  const auto text_of = [](const Totals& totals) {
    return fmt::format("{}, {}, {}\n", counted(totals.tensors, "tensor"),
                       counted(totals.elements, "element"), byte_size(totals.bytes));
  };
  print("\n" + text_of(sums.all));
  if (sums.by_role[0].tensors == sums.all.tensors) return;
  constexpr const char* titles[] = {"weights:", "optimizer state:", "bookkeeping:"};
  for (std::size_t role = 0; role < sums.by_role.size(); ++role) {
    if (sums.by_role[role].tensors > 0)
      print(fmt::format("  {:17}{}", titles[role], text_of(sums.by_role[role])));
  }
}

Outcome list(const ListArguments& arguments) {
  const PresentTensors opened = open_present(arguments.checkpoint);
  const auto& source = opened.source;
  // The index alone gives a true listing, so missing data is a finding and not an error.
  std::optional<Error> fault = opened.missing;
  std::optional<ObjectGraph> graph;
  try {
    graph = ObjectGraph::of(*source);
    source->require_complete();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Interrupted || is_failed_request(error)) throw;
    fault = error;
  }
  const TensorCatalog catalog(*source, std::move(graph));
  Tensors tensors = catalog.select(arguments.filter);
  if (!arguments.role.empty())
    std::erase_if(tensors, [&](const TensorInfo* tensor) {
      return role_name(catalog.of(*tensor).role) != arguments.role;
    });
  const bool is_tree = !arguments.json && (arguments.tree || arguments.depth > 0);
  std::ranges::stable_sort(tensors, precedes_by_number, [&](const TensorInfo* tensor) {
    return is_tree ? catalog.of(*tensor).best_name() : std::string_view(tensor->name);
  });
  if (arguments.sort == "size")
    std::ranges::stable_sort(tensors, std::greater{}, &TensorInfo::bytes);
  if (arguments.sort == "dtype")
    std::ranges::stable_sort(tensors, {},
                             [](const TensorInfo* tensor) { return tensor->stored_dtype(); });

  Sums sums;
  for (const TensorInfo* tensor : tensors) {
    sums.all.add(*tensor);
    sums.by_role[static_cast<int>(catalog.of(*tensor).role)].add(*tensor);
  }
  if (arguments.json) {
    print_json(*source, catalog, tensors, sums);
  } else {
    is_tree ? print_scope_tree(catalog, tensors, arguments.depth, arguments.sort == "size")
            : print_table(catalog, tensors);
    if (tensors.size() == source->tensors().size()) print_other_values(*source);
    print_sums(sums);
  }
  if (fault) note(fault->what());
  return fault ? Outcome::Finding : Outcome::Success;
}

}  // namespace

void define_ls(Command& group) {
  Command& verb = group.add("ls", "List the tensors, with their dtypes, shapes and sizes");
  auto& arguments = verb.make_arguments<ListArguments>();
  verb.argument("CHECKPOINT", &arguments.checkpoint, checkpoint_help);
  verb.argument("PATTERN", &arguments.filter.include, "The same as --include",
                Command::Need::Optional);
  add_filter_options(verb, arguments.filter);
  verb.choice("--role", arguments.role, {"weight", "optimizer", "bookkeeping"},
              "Only tensors of this kind");
  verb.choice("--sort", arguments.sort, {"name", "size", "dtype"},
              "The order; largest first for size");
  verb.flag("--tree", arguments.tree, "Group by scope, with each scope's size");
  verb.option("--depth", "N", &arguments.depth, "The same, to this depth only");
  verb.json_flag(arguments.json);
  verb.example("ckpt ls runs/first", "The latest checkpoint in a folder");
  verb.example("ckpt ls model.safetensors --depth 3 --sort size", "Where the bytes are");
  verb.example("ckpt ls runs/first/ckpt-3 kernel --role weight",
               "Only the kernels, without their slots");
  verb.on_run([&] { return list(arguments); });
}

}  // namespace tfkeep::cli::ckpt
