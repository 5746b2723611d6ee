#include <fmt/core.h>
#include <tfkeep/checkpoint_apply.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/table.h"
#include "storage/store.h"

namespace tfkeep::cli::ckpt {
namespace {

constexpr const char* origin_names[] = {"stored", "given", "default"};

struct ApplyArguments {
  Path checkpoint;
  Path gradients;
  OutputArguments output;
  std::string optimizer;
  std::string config;
  std::string family;
  std::string device = "cpu";
  ApplyOptions options;
  std::map<std::string_view, bool> flags;
  bool json = false;
};

OptimizerConfig read_config(const std::string& argument) {
  if (argument.starts_with('{')) return OptimizerConfig::parse(argument);
  try {
    return OptimizerConfig::parse(storage::read_file(argument, 1 << 20));
  } catch (const Error& error) {
    throw error.at(Location{argument});
  }
}

ApplyOptions options_of(const ApplyArguments& arguments) {
  ApplyOptions options = arguments.options;
  options.kind = optimizer_named(arguments.optimizer);
  if (!options.kind && !arguments.optimizer.empty()) {
    throw Error(ErrorCode::InvalidArgument, "there is no optimizer " + quote(arguments.optimizer),
                "use sgd (with --momentum if it had any), adam, adamw, adamax, adagrad, adadelta, "
                "rmsprop or ftrl");
  }
  if (!arguments.config.empty()) options.config = read_config(arguments.config);
  options.family = family_named(arguments.family);
  options.device = Device::parse(arguments.device);
  for (const auto& [name, set] : arguments.flags) {
    if (set) options.settings.set(name, 1);
  }
  return options;
}

void print_json(const AppliedStep& step) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object()
      .field("optimizer", optimizer_name(step.kind))
      .field("family", family_name(step.family));
  step.steps_before ? json.field("steps_before", *step.steps_before)
                    : json.key("steps_before").null();
  json.field("weights", step.weight_count)
      .field("fresh_slots", step.fresh_slot_count)
      .key("hyperparameters")
      .begin_object();
  for (const Hyperparameter& setting : step.hyperparameters) {
    json.key(setting.name).begin_object().key("value");
    (setting.is_flag ? json.value(setting.value != 0) : json.value(setting.value))
        .field("origin", origin_names[static_cast<int>(setting.origin)])
        .end_object();
  }
  json.end_object().end_object().end_line();
  print(text);
}

void print_table(const AppliedStep& step) {
  print(fmt::format(
      "{} ({}), {}on {}{}\n\n", optimizer_name(step.kind), family_name(step.family),
      step.steps_before ? fmt::format("step {} ", *step.steps_before + 1) : "",
      counted(step.weight_count, "weight"),
      step.fresh_slot_count > 0 ? ", with " + counted(step.fresh_slot_count, "fresh slot") : ""));
  Table table({{"HYPERPARAMETER"}, {"VALUE"}, {"ORIGIN"}});
  for (const Hyperparameter& setting : step.hyperparameters) {
    table.add_row({std::string(setting.name),
                   setting.is_flag ? fmt::format("{}", setting.value != 0)
                                   : fmt::format("{:.7g}", setting.value),
                   origin_names[static_cast<int>(setting.origin)]});
  }
  table.print();
}

}  // namespace

void define_apply(Command& group) {
  Command& verb =
      group.add("apply", "Take one optimizer step, as the class that wrote the checkpoint would");
  auto& arguments = verb.make_arguments<ApplyArguments>();
  verb.argument("CHECKPOINT", &arguments.checkpoint, checkpoint_help);
  verb.option("--gradients", "FILE", &arguments.gradients,
              "Tensors in any format, named like the weights", Command::Need::Required);
  add_output_options(verb, arguments.output, Command::Need::Required);
  verb.option("--optimizer", "NAME", &arguments.optimizer,
              "sgd, adam, adamw, adamax, adagrad, adadelta, rmsprop or ftrl");
  verb.option("--config", "JSON", &arguments.config,
              "Keras's optimizer.get_config(), or a file that holds it");
  verb.option("--optimizer-path", "PATH", &arguments.options.optimizer_path,
              "Which one, if the checkpoint has several");
  verb.choice("--family", arguments.family, {"keras3", "keras2", "legacy", "tf1"},
              "Whose arithmetic, if it has none");
  verb.option("--no-decay", "PATTERN", &arguments.options.no_decay,
              "Weights that are excluded from weight decay");
  verb.option("--name", "NAME", &arguments.options.name,
              "Keras's name, if the optimizer was given one");
  verb.option("--device", "DEVICE", &arguments.device, "cpu or cuda");
  for (const OptimizerSettings::Field& field : OptimizerSettings::fields()) {
    std::string option = "--" + std::string(field.name);
    std::ranges::replace(option, '_', '-');
    const std::string help = fmt::format("Keras's {}", field.name);
    field.is_flag ? verb.flag(option, arguments.flags[field.name], help)
                  : verb.option(option, "X", &(arguments.options.settings.*field.member), help);
  }
  verb.json_flag(arguments.json);
  verb.example("ckpt apply runs/first --gradients g.npz --optimizer adam -o next/ckpt",
               "With the stored learning rate");
  verb.example(
      "ckpt apply model.ckpt-500 --gradients g.npz --optimizer sgd --momentum 0.9 --learning-rate "
      "0.1 -o model.ckpt-501",
      "TensorFlow 1 stores no settings");
  verb.on_run([&] {
    const ApplyOptions options = options_of(arguments);
    const AppliedStep step = apply_to_checkpoint(open_checkpoint(arguments.checkpoint),
                                                 open_checkpoint(arguments.gradients), options);
    save_output(step.tensors, arguments.output);
    for (const std::string& line : step.notes) note(line);
    arguments.json ? print_json(step) : print_table(step);
    return Outcome::Success;
  });
}

}  // namespace tfkeep::cli::ckpt
