#include <fmt/core.h>
#include <tfkeep/checkpoint_analysis.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/ckpt/row_order.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/progress_bar.h"
#include "cli/table.h"

namespace tfkeep::cli::ckpt {
namespace {

struct DiffArguments {
  Path before;
  Path after;
  DiffOptions options;
  RowOrder order;
  bool json = false;
};

std::string kind_of(const TensorDifference& difference) {
  if (difference.before == nullptr) return "added";
  if (difference.after == nullptr) return "removed";
  if (!difference.change) return "reshaped";
  return difference.retyped() ? "retyped" : "changed";
}

void write_change(formats::JsonWriter& json, const Change& change) {
  json.field("unequal", change.unequal).field("beyond_tolerance", change.beyond_tolerance);
  json.field("max_absolute", change.max_absolute).field("max_relative", change.max_relative);
  json.field("relative_l2", change.relative_l2());
  change.cosine() ? json.field("cosine", *change.cosine()) : json.key("cosine").null();
}

void write_pairing(formats::JsonWriter& json, const ModelPairing& pairing) {
  json.key("pairing").begin_object().field("by", pairing.objects ? "paths" : "names");
  if (pairing.objects)
    json.field("before", pairing.objects->first).field("after", pairing.objects->second);
  json.key("passed_over").begin_array();
  for (const TensorDifference& alone : pairing.passed_over) {
    json.begin_object().field("name", alone.name());
    json.field("side", alone.before != nullptr ? "before" : "after").end_object();
  }
  json.end_array().end_object();
}

void print_json(const CheckpointDiff& diff, const std::vector<Damage>& damage) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object()
      .field("equal", diff.differences.empty() && damage.empty())
      .field("equal_tensors", diff.equal_count);
  write_change(json, diff.overall);
  if (diff.pairing) write_pairing(json, *diff.pairing);
  json.key("differences").begin_array();
  for (const TensorDifference& difference : diff.differences) {
    json.begin_object().field("name", difference.name()).field("kind", kind_of(difference));
    for (const auto& [side, tensor] :
         {std::pair("before", difference.before), std::pair("after", difference.after)}) {
      if (tensor == nullptr) continue;
      json.key(side).begin_object();
      if (diff.pairing) json.field("name", tensor->name);
      json.field("dtype", tensor->stored_dtype())
          .key("shape")
          .array(tensor->shape.sizes())
          .end_object();
    }
    if (difference.change) write_change(json, *difference.change);
    json.end_object();
    print(std::exchange(text, {}));
  }
  write_unreadable(json.end_array(), damage);
  json.end_object().end_line();
  print(text);
}

std::string types_of(const TensorDifference& difference) {
  const TensorInfo& tensor = difference.before != nullptr ? *difference.before : *difference.after;
  std::string type = type_text(tensor);
  if (difference.after == nullptr || type_text(*difference.after) == type) return type;
  return fmt::format("{} → {}", difference.change ? tensor.stored_dtype() : type,
                     type_text(*difference.after));
}

/// Only what has changed, which is all that a terminal has room for.
std::string brief_types_of(const TensorDifference& difference) {
  const auto& [before, after, change] = difference;
  if (before == nullptr || after == nullptr || difference.retyped() != change.has_value())
    return types_of(difference);
  return change ? fmt::format("{} → {}", before->stored_dtype(), after->stored_dtype())
                : fmt::format("{} → {}", before->shape.to_string(), after->shape.to_string());
}

/// Null for strings too, whose change has no size.
const Change* sized_change(const TensorDifference& difference) {
  return difference.change && dtype_size(difference.before->dtype) != 0 &&
                 dtype_size(difference.after->dtype) != 0
             ? &*difference.change
             : nullptr;
}

std::vector<SortColumn<TensorDifference>> difference_columns() {
  const auto by = [](auto value_of) {
    return [=](const TensorDifference& difference) -> SortKey {
      const Change* const change = sized_change(difference);
      return change != nullptr ? SortKey(std::invoke(value_of, *change)) : SortKey();
    };
  };
  return {{"kind", kind_of},
          {"name", &TensorDifference::name},
          {"type", types_of},
          {"differ",
           [](const TensorDifference& row) {
             return row.change ? SortKey(static_cast<double>(row.change->beyond_tolerance))
                               : SortKey();
           }},
          {"max-abs", by(&Change::max_absolute)},
          {"max-rel", by(&Change::max_relative)},
          {"rel-l2", by(&Change::relative_l2)},
          {"cosine", by([](const Change& change) {
             return change.cosine() ? SortKey(-*change.cosine()) : SortKey();
           })}};
}

/// A cosine tells most by how near it is to 1.
std::string cosine_text(const Change& change) {
  const double cosine = change.cosine().value_or(NAN);
  return std::isnan(cosine) ? "-" : fmt::format("{:.6f}", cosine);
}

void add_row(Table& table, const TensorDifference& difference, bool is_brief) {
  const Change* const sized = sized_change(difference);
  std::vector<std::string> cells{
      kind_of(difference), path_of_key(difference.name()),
      is_brief ? brief_types_of(difference) : types_of(difference),
      difference.change ? with_separators(difference.change->beyond_tolerance) : ""};
  if (sized != nullptr) {
    cells.insert(cells.end(), {figure(sized->max_absolute), figure(sized->max_relative),
                               figure(sized->relative_l2()), cosine_text(*sized)});
  } else {
    cells.insert(cells.end(), 4, "");
  }
  table.add_row(cells, difference.before == nullptr  ? Style::Green
                       : difference.after == nullptr ? Style::Red
                                                     : Style::Plain);
}

void print_differences(const std::vector<TensorDifference>& differences, const RowOrder& order) {
  const bool types_differ = std::ranges::any_of(differences, [](const TensorDifference& row) {
    return row.before != nullptr && row.after != nullptr && (row.retyped() || !row.change);
  });
  constexpr auto right = Table::Fit::Right;
  std::vector<Table::Column> columns{{"KIND"},
                                     {"NAME", Table::Fit::Shorten},
                                     {"TYPE", Table::Fit::Left, types_differ ? 1 : 6},
                                     {"DIFFER", right, 5},
                                     {"MAX ABS", right, 4},
                                     {"MAX REL", right, 7},
                                     {"REL L2", right, 2},
                                     {"COSINE", right, 3}};
  order.keep_in_view(columns);
  Table table(columns);
  const bool is_brief = terminal_width().has_value();
  for (const TensorDifference& difference : differences) add_row(table, difference, is_brief);
  table.print();
  print("\n");
}

void print_pairing(const ModelPairing& pairing) {
  const auto name_of = [](const std::string& path) {
    return path.empty() ? "the root" : quote(path);
  };
  std::string text =
      pairing.objects ? fmt::format("paired {} of A with {} of B", name_of(pairing.objects->first),
                                    name_of(pairing.objects->second))
                      : "paired by the variables' names";
  if (!pairing.passed_over.empty()) {
    text += fmt::format("; passed over {} of optimizer state or bookkeeping without a partner",
                        counted(pairing.passed_over.size(), "tensor"));
  }
  print_sentence(text);
}

void print_table(const CheckpointDiff& diff, const std::vector<Damage>& damage,
                 const RowOrder& order) {
  if (!diff.differences.empty()) print_differences(diff.differences, order);
  if (diff.pairing) print_pairing(*diff.pairing);
  std::string text = fmt::format(
      "{}, {} equal", counted(diff.differences.size(), "tensor differs", "tensors differ"),
      with_separators(diff.equal_count));
  if (!damage.empty()) text += fmt::format(", {} unreadable", with_separators(damage.size()));
  const Change& overall = diff.overall;
  if (overall.max_absolute > 0) {
    text += fmt::format("; largest change {} absolute, {} relative", figure(overall.max_absolute),
                        figure(overall.max_relative));
  }
  print_sentence(text);
  if (overall.relative_l2() > 0) {
    print_sentence(fmt::format("over all weights: relative L2 {}, cosine {}",
                               figure(overall.relative_l2()), cosine_text(overall)));
  }
}

Outcome compare(DiffArguments& arguments) {
  const auto before = open_checkpoint(arguments.before);
  const auto after = open_checkpoint(arguments.after);
  ProgressBar bar("comparing");
  arguments.options.progress = bar.callback();
  std::vector<Damage> damage;
  CheckpointDiff diff = diff_checkpoints(*before, *after, arguments.options, &damage);
  arguments.order.sort(diff.differences, difference_columns());
  arguments.json ? print_json(diff, damage) : print_table(diff, damage, arguments.order);
  require_no_damage(damage);
  return diff.differences.empty() ? Outcome::Success : Outcome::Finding;
}

}  // namespace

void define_diff(Command& group) {
  Command& verb = group.add("diff", "Compare two checkpoints; exits with 1 if they differ");
  auto& arguments = verb.make_arguments<DiffArguments>();
  verb.argument("A", &arguments.before, checkpoint_help);
  verb.argument("B", &arguments.after, "Another, in any format");
  verb.option("--atol", "X", &arguments.options.tolerance.absolute,
              "Values are equal if |b - a| <= atol + rtol * |a|; both default to 0");
  verb.option("--rtol", "X", &arguments.options.tolerance.relative, "See --atol");
  verb.flag("--ignore-dtype", arguments.options.ignore_dtype,
            "Compare only the values of tensors whose dtypes differ");
  add_filter_options(verb, arguments.options.filter);
  arguments.order.add_options(verb, difference_columns(),
                              "By this column: the largest first, but for cosine the least");
  verb.json_flag(arguments.json);
  verb.example("ckpt diff runs/first/ckpt-1 runs/first/ckpt-2", "What training changed");
  verb.example("ckpt diff runs/first/ckpt-1 runs/first/ckpt-2 --sort rel-l2", "What changed most");
  verb.example("ckpt diff runs/first saved_model", "Was this the checkpoint that was exported?");
  verb.example("ckpt diff model half.safetensors --ignore-dtype --rtol 1e-3 --atol 1e-7",
               "Check a cast");
  verb.on_run([&] { return compare(arguments); });
}

}  // namespace tfkeep::cli::ckpt
