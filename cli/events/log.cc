#include <tfkeep/summary_writer.h>
#include <tfkeep/table_import.h>

#include <cmath>

#include "base/text.h"
#include "cli/csv_arguments.h"
#include "cli/events/verbs.h"
#include "cli/output.h"

namespace tfkeep::cli::events {
namespace {

struct LoggingArguments {
  Path folder;
  std::vector<std::string> scalars;
  std::optional<std::int64_t> step;
  std::optional<std::string> input;
  std::string decimal;
  CsvArguments csv;
  LogTableOptions options;
};

void log_words(const LoggingArguments& arguments) {
  std::vector<std::pair<std::string, double>> scalars;
  for (const std::string& word : arguments.scalars) {
    const std::size_t sign = word.rfind('=');
    const auto value =
        sign == std::string::npos ? std::nullopt : parse_scalar(word.substr(sign + 1));
    if (!value || !is_utf8(word) || std::isinf(static_cast<float>(*value)) != std::isinf(*value)) {
      throw Error(ErrorCode::InvalidArgument, quote(word) + " is not a tag and a float32",
                  "write it as loss=0.25, or read a table with --input");
    }
    scalars.emplace_back(word.substr(0, sign), *value);
  }
  SummaryWriter writer(arguments.folder, {.resume_step = arguments.options.resume_step});
  for (const auto& [tag, value] : scalars) writer.add_scalar(tag, value, *arguments.step);
  writer.close();
}

void log_rows(LoggingArguments& arguments) {
  arguments.options.csv = arguments.csv.options();
  arguments.options.decimal_comma = arguments.decimal == ",";
  arguments.options.decimal_point = arguments.decimal == ".";
  const LogTableReport report =
      log_table(arguments.input.value_or("-"), arguments.folder, arguments.options);
  print_notes(report.notes);
  note("logged " + counted(report.scalars, "scalar") + " from " + counted(report.rows, "row") +
       " to " + arguments.folder.string());
}

Outcome run(LoggingArguments& arguments) {
  if (arguments.scalars.empty() == arguments.step.has_value() ||
      (arguments.input && arguments.step)) {
    throw Error(ErrorCode::InvalidArgument, "give either TAG=VALUE with --step, or a table",
                "see `tfkeep events log --help`");
  }
  arguments.step ? log_words(arguments) : log_rows(arguments);
  return Outcome::Success;
}

}  // namespace

void define_log(Command& group) {
  Command& command =
      group.add("log", "Log scalars from the command line, or from CSV or JSON Lines");
  auto& arguments = command.make_arguments<LoggingArguments>();
  LogTableOptions& options = arguments.options;
  command.argument("folder", &arguments.folder, "The run's folder");
  command.argument("scalars", &arguments.scalars,
                   "TAG=VALUE; with none, a table is read from stdin", Command::Need::Optional);
  command.option("--step", "N", &arguments.step, "The step of those scalars");
  command.option("--resume-step", "N", &options.resume_step,
                 "Discard what the run holds from this step on");
  command.option("-i,--input", "PATH", &arguments.input, "Read the table from a file");
  command.option("--step-column", "NAME", &options.step_column,
                 "The column of steps, if it is not step, global_step, iteration or epoch");
  command.option("--tag-column", "NAME", &options.tag_column,
                 "The column that names each row's curves, if it is not tag or key");
  command.option("--skip", "NAME", &options.skipped_columns, "Leave a column out; may be repeated");
  command.flag("--skip-bad-rows", options.skip_bad_rows, "Count bad rows instead of stopping");
  command.flag("--json", options.is_json, "The input is JSON Lines, whatever its first lines are");
  command.choice("--decimal", arguments.decimal, {".", ","}, "The decimal mark");
  arguments.csv.add_to(command);
  command.option("--encoding", "NAME", &options.encoding,
                 "The text's encoding, if it is not UTF-8");
  command.example("events log runs/sim loss=0.25 accuracy=0.9 --step 10", "From a shell script");
  command.example("events log runs/old < history.csv", "A scalar for each column of numbers");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::events
