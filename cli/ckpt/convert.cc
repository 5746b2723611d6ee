#include <fmt/format.h>
#include <tfkeep/checkpoint_edit.h>

#include <map>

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
  std::optional<std::string> cast;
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
  if (arguments.cast) edit.cast = as_dtype(*arguments.cast);
  for (const std::string& rule : arguments.renames) {
    const std::size_t equals = rule.find('=');
    if (equals == std::string::npos)
      throw Error(ErrorCode::InvalidArgument, "--rename takes OLD=NEW, not " + quote(rule));
    edit.renames.push_back({rule.substr(0, equals), rule.substr(equals + 1)});
  }
  return edit;
}

std::string action_of(const EditedCheckpoint::Fate& fate) {
  if (fate.result == nullptr) return "drop";
  std::vector<std::string> actions;
  if (fate.from_moving_average) actions.emplace_back("take the moving average");
  if (fate.result->dtype != fate.original->dtype)
    actions.push_back(fmt::format("cast to {}", dtype_name(fate.result->dtype)));
  if (fate.result->name != fate.original->name)
    actions.push_back(fmt::format("rename to {}", short_key(fate.result->name)));
  return actions.empty() ? "copy" : fmt::format("{}", fmt::join(actions, ", "));
}

void print_plan(const EditedCheckpoint& edited) {
  Table table({{"NAME", Table::Fit::Shorten}, {"ROLE"}, {"ACTION", Table::Fit::Shorten}});
  for (const auto& fate : edited.fates) {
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
  verb.flag("--use-ema", arguments.edit.use_ema,
            "Give each weight the values of its moving average");
  verb.option("--ema-name", "NAME", &arguments.ema_name,
              "The same, for a tf.train.ExponentialMovingAverage with this name");
  verb.flag("--strip-optimizer", arguments.edit.strip_optimizer, "Leave out the optimizers' state");
  add_filter_options(verb, arguments.edit.filter);
  verb.option("--cast", "DTYPE", &arguments.cast,
              "Convert float weights and slots, to float16 or bfloat16 for example");
  verb.flag("--readable-names", arguments.edit.readable_names,
            "Name tensors after their variables, and drop the object graph");
  verb.option("--rename", "OLD=NEW", &arguments.renames,
              "Replace a name, or the scope that names start with. Repeatable");
  verb.flag("--dry-run", arguments.dry_run,
            "Show what would become of each tensor, check it, and write nothing");
  verb.json_flag(arguments.json);
  verb.example("ckpt convert runs/first -o model.safetensors --strip-optimizer --readable-names",
               "Export the weights");
  verb.example("ckpt convert runs/first -o small/model --strip-optimizer --cast bfloat16",
               "Shrink a checkpoint");
  verb.example("ckpt convert runs/first -o tuned/model --rename model=backbone --exclude head",
               "Fit it to a changed program");
  verb.on_run([&] { return convert(arguments); });
}

}  // namespace tfkeep::cli::ckpt
