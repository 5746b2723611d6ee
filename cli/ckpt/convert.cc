#include <fmt/format.h>
#include <tfkeep/checkpoint_edit.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/require.h"
#include "base/text.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/table.h"

namespace tfkeep::cli::ckpt {
namespace {

struct ConvertArguments {
  Path checkpoint;
  OutputArguments output;
  Edit edit;
  std::vector<std::string> renames;
  std::vector<std::string> regex_renames;
  std::vector<std::string> casts;
  std::vector<std::string> transposes;
  Path set_from;
  std::optional<std::string> ema_name;
  bool dry_run = false;
  bool json = false;
};

Edit edit_of(const ConvertArguments& arguments) {
  Edit edit = arguments.edit;
  if (arguments.ema_name) {
    edit.use_ema = true;
    edit.ema_name = *arguments.ema_name;
  }
  if (!arguments.set_from.empty()) edit.set_from = open_checkpoint(arguments.set_from);
  for (const std::string& rule : arguments.renames) {
    const std::size_t equals = rule.find('=');
    if (equals == std::string::npos) refuse("--rename takes OLD=NEW, not " + quote(rule));
    edit.renames.push_back({rule.substr(0, equals), rule.substr(equals + 1)});
  }
  // Here the last "=" divides, since an expression or a pattern may have its own.
  for (const std::string& rule : arguments.regex_renames) {
    const std::size_t equals = rule.rfind('=');
    if (equals == std::string::npos) refuse("--rename-regex takes RE=NEW, not " + quote(rule));
    edit.regex_renames.push_back({rule.substr(0, equals), rule.substr(equals + 1)});
  }
  for (const std::string& rule : arguments.casts) {
    const std::size_t equals = rule.rfind('=');
    const DType dtype = as_dtype(rule.substr(equals + 1));
    if (equals != std::string::npos) {
      edit.casts.push_back({rule.substr(0, equals), dtype});
    } else if (std::exchange(edit.cast, dtype).value_or(dtype) != dtype) {
      refuse("--cast has two dtypes for all tensors", "give one a pattern, as in bias=float32");
    }
  }
  for (const std::string& rule : arguments.transposes) {
    const std::size_t equals = std::min(rule.rfind('='), rule.size());
    edit.transposes.push_back(
        {rule.substr(0, equals),
         parse_numbers<std::size_t>(rule.substr(std::min(equals + 1, rule.size())),
                                    "--transpose takes axes such as 3,2,0,1")});
  }
  return edit;
}

std::string action_of(const EditedCheckpoint::Fate& fate) {
  if (fate.result == nullptr) return "drop";
  std::vector<std::string> actions;
  if (fate.from_moving_average) actions.emplace_back("take the moving average");
  if (fate.is_set) actions.emplace_back("set");
  if (fate.is_transposed) actions.push_back("transpose to " + fate.result->shape.to_string());
  if (fate.result->dtype != fate.original->dtype)
    actions.push_back(fmt::format("cast to {}", dtype_name(fate.result->dtype)));
  if (fate.result->name != fate.original->name)
    actions.push_back(fmt::format("rename to {}", short_key(fate.result->name)));
  return actions.empty() ? "copy" : fmt::format("{}", fmt::join(actions, ", "));
}

void print_plan(const EditedCheckpoint& edited) {
  Table table({{"NAME", Table::Fit::Shorten}, {"ROLE"}, {"ACTION", Table::Fit::Shorten}});
  std::vector<EditedCheckpoint::Fate> fates = edited.fates;
  std::ranges::stable_sort(fates, precedes_by_number,
                           [](const auto& fate) -> std::string_view { return fate.original->name; });
  for (const auto& fate : fates) {
    table.add_row({std::string(short_key(fate.original->name)), std::string(role_name(fate.role)),
                   action_of(fate)},
                  fate.result == nullptr ? Style::Dim : Style::Plain);
  }
  table.print();
}

void print_json(const EditedCheckpoint& edited) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object().key("tensors").begin_array();
  for (const auto& fate : edited.fates) {
    json.begin_object()
        .field("name", fate.original->name)
        .field("role", role_name(fate.role))
        .field("from_moving_average", fate.from_moving_average)
        .field("set", fate.is_set)
        .field("transposed", fate.is_transposed)
        .key("result");
    if (fate.result != nullptr) write_tensor_fields(json.begin_object(), *fate.result);
    (fate.result != nullptr ? json.end_object() : json.null()).end_object();
  }
  json.end_array().end_object().end_line();
  print(text);
}

void note_dropped(const EditedCheckpoint& edited) {
  std::map<Role, std::uint64_t> dropped;
  for (const auto& fate : edited.fates) {
    if (fate.result == nullptr) ++dropped[fate.role];
  }
  for (const auto& [role, count] : dropped)
    note("left out " + counted(count, fmt::format("{} tensor", role_name(role))));
}

Outcome convert(const ConvertArguments& arguments) {
  if (arguments.output.path.empty() && !arguments.dry_run) {
    throw Error(ErrorCode::InvalidArgument, "--output is required",
                "see `tfkeep ckpt convert --help`");
  }
  const Edit edit = edit_of(arguments);
  const EditedCheckpoint edited = edit_checkpoint(open_checkpoint(arguments.checkpoint), edit);
  if (arguments.dry_run && !arguments.json) print_plan(edited);
  save_output(edited.tensors, arguments.output, arguments.dry_run);
  note_dropped(edited);
  for (const std::string& line : edited.notes) note(line);
  if (arguments.json) print_json(edited);
  return Outcome::Success;
}

}  // namespace

void define_convert(Command& group) {
  Command& verb = group.add("convert", "Save a checkpoint again, in any format, with edits");
  auto& arguments = verb.make_arguments<ConvertArguments>();
  verb.argument("CHECKPOINT", &arguments.checkpoint, checkpoint_help);
  add_output_options(verb, arguments.output, Command::Need::Optional);
  verb.option("--set-from", "OTHER", &arguments.set_from,
              "Give each tensor the values of its namesake in this checkpoint");
  verb.flag("--use-ema", arguments.edit.use_ema,
            "Give each weight the values of its moving average");
  verb.option("--ema-name", "NAME", &arguments.ema_name,
              "The same, for a tf.train.ExponentialMovingAverage with this name");
  verb.flag("--strip-optimizer", arguments.edit.strip_optimizer, "Leave out the optimizers' state");
  add_filter_options(verb, arguments.edit.filter);
  verb.option("--cast", "[PATTERN=]DTYPE", &arguments.casts,
              "Convert float weights and slots, or those that match, to bf16 or f16 for example. "
              "Repeatable");
  verb.flag("--readable-names", arguments.edit.readable_names,
            "Name tensors after their variables, and drop the object graph");
  verb.option("--rename", "OLD=NEW", &arguments.renames,
              "Replace a name, or the scope that names start with. Repeatable");
  verb.option("--rename-regex", "RE=NEW", &arguments.regex_renames,
              "Then replace what a regular expression matches; NEW may hold \\1. Repeatable");
  verb.option("--transpose", "PATTERN[=AXES]", &arguments.transposes,
              "Swap the axes of matching matrices, or order them as in 3,2,0,1. Repeatable");
  verb.flag("--dry-run", arguments.dry_run,
            "Show what would become of each tensor, check it, and write nothing");
  verb.json_flag(arguments.json);
  verb.example("ckpt convert runs/first -o model.safetensors --strip-optimizer --readable-names",
               "Export the weights");
  verb.example("ckpt convert runs/first -o small/model --strip-optimizer --cast bfloat16",
               "Shrink a checkpoint");
  verb.example("ckpt convert runs/first -o tuned/model --rename model=backbone --exclude head",
               "Fit it to a changed program");
  verb.example("ckpt convert my-model -o my-model-bf16/ --cast bf16",
               "Shrink a Hugging Face model folder");
  verb.on_run([&] { return convert(arguments); });
}

}  // namespace tfkeep::cli::ckpt
