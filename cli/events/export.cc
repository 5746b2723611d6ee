#include <tfkeep/log_export.h>

#include "base/text.h"
#include "cli/events/verbs.h"
#include "cli/output.h"
#include "formats/text/csv/csv_writer.h"

namespace tfkeep::cli::events {
namespace {

struct ExportArguments {
  LogArguments log;
  Path output = "-";
  bool json = false;
  ExportScalarsOptions options;
};

Outcome run(ExportArguments& arguments) {
  if (arguments.json) arguments.options.format = ExportScalarsOptions::Format::JsonLines;
  arguments.options.for_terminal = arguments.output == "-" && terminal_width();
  const ExportScalarsReport report =
      export_scalars(arguments.log.open(), arguments.output, arguments.options);
  if (report.guarded_cells > 0) note(formats::describe_guarded_cells(report.guarded_cells));
  if (arguments.output != "-") {
    note("wrote " + counted(report.points, "point") + " to " + arguments.output.string());
  } else if (report.points == 0) {
    note("there are no scalars; `tfkeep events ls` shows what there is");
  }
  return Outcome::Success;
}

}  // namespace

void define_export(Command& group) {
  Command& command = group.add("export", "Write every scalar as CSV or JSON Lines");
  auto& arguments = command.make_arguments<ExportArguments>();
  arguments.log.define(command);
  command.output_options(arguments.output, arguments.options.replace,
                         "A .csv or .jsonl file, instead of stdout", Command::Need::Optional);
  command.flag("--json", arguments.json, "Write JSON Lines");
  command.flag("--wide", arguments.options.wide, "A row for each step and a column for each tag");
  command.flag("--raw", arguments.options.raw,
               "Put no apostrophe before names that a spreadsheet would run as formulas");
  command.example("events export runs -o scalars.csv", "Every point of every run");
  command.example("events export runs --tag 'eval/*' --wide",
                  "The evaluation metrics side by side");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::events
