#include <fmt/core.h>
#include <tfkeep/checkpoint_analysis.h>

#include "base/text.h"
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
}

void print_json(const CheckpointDiff& diff, const std::vector<Damage>& damage) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object()
      .field("equal", diff.differences.empty() && damage.empty())
      .field("equal_tensors", diff.equal_count);
  write_change(json, diff.overall);
  json.key("differences").begin_array();
  for (const TensorDifference& difference : diff.differences) {
    json.begin_object().field("name", difference.name()).field("kind", kind_of(difference));
    for (const auto& [side, tensor] :
         {std::pair("before", difference.before), std::pair("after", difference.after)}) {
      if (tensor == nullptr) continue;
      json.key(side)
          .begin_object()
          .field("dtype", tensor->stored_dtype())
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

void add_row(Table& table, const TensorDifference& difference) {
  const TensorInfo& tensor = difference.before != nullptr ? *difference.before : *difference.after;
  std::string type = type_text(tensor);
  if (difference.before != nullptr && difference.after != nullptr &&
      type_text(*difference.after) != type) {
    type = difference.change
               ? fmt::format("{} → {}", tensor.stored_dtype(), type_text(*difference.after))
               : type + " → " + type_text(*difference.after);
  }
  const auto& change = difference.change;
  const bool sized = change && dtype_size(tensor.dtype) != 0;
  table.add_row(
      {kind_of(difference), std::string(short_key(tensor.name)), type,
       change ? with_separators(change->beyond_tolerance) : "",
       sized ? figure(change->max_absolute) : "", sized ? figure(change->max_relative) : ""},
      difference.before == nullptr  ? Style::Green
      : difference.after == nullptr ? Style::Red
                                    : Style::Plain);
}

void print_table(const CheckpointDiff& diff, const std::vector<Damage>& damage) {
  if (!diff.differences.empty()) {
    Table table({{"KIND"},
                 {"NAME", Table::Fit::Shorten},
                 {"TYPE"},
                 {"DIFFER", Table::Fit::Right},
                 {"MAX ABS", Table::Fit::Right},
                 {"MAX REL", Table::Fit::Right}});
    for (const TensorDifference& difference : diff.differences) add_row(table, difference);
    table.print();
    print("\n");
  }
  print(fmt::format("{}, {} equal",
                    counted(diff.differences.size(), "tensor differs", "tensors differ"),
                    with_separators(diff.equal_count)));
  if (!damage.empty()) print(fmt::format(", {} unreadable", with_separators(damage.size())));
  if (diff.overall.max_absolute > 0) {
    print(fmt::format("; largest change {} absolute, {} relative",
                      figure(diff.overall.max_absolute), figure(diff.overall.max_relative)));
  }
  print("\n");
}

Outcome compare(DiffArguments& arguments) {
  const auto before = open_checkpoint(arguments.before);
  const auto after = open_checkpoint(arguments.after);
  ProgressBar bar("comparing");
  arguments.options.progress = bar.callback();
  std::vector<Damage> damage;
  const CheckpointDiff diff = diff_checkpoints(*before, *after, arguments.options, &damage);
  arguments.json ? print_json(diff, damage) : print_table(diff, damage);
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
  verb.json_flag(arguments.json);
  verb.example("ckpt diff runs/first/ckpt-1 runs/first/ckpt-2", "What training changed");
  verb.example("ckpt diff model half.safetensors --ignore-dtype --rtol 1e-3 --atol 1e-7",
               "Check a cast");
  verb.on_run([&] { return compare(arguments); });
}

}  // namespace tfkeep::cli::ckpt
