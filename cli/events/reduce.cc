#include <tfkeep/log_convert.h>

#include "cli/events/verbs.h"
#include "cli/progress_bar.h"

namespace tfkeep::cli::events {

void define_reduce(Command& group) {
  struct ReduceArguments {
    LogArguments log;
    Path output;
    ReduceLogOptions options;
  };
  Command& command =
      group.add("reduce", "Write the mean, deviation, min and max across seeds as runs");
  auto& arguments = command.make_arguments<ReduceArguments>();
  arguments.log.define(command);
  command.option("--min-seeds", "N", &arguments.options.least_seeds,
                 "Leave out the steps that fewer seeds logged");
  command.output_options(arguments.output, arguments.options.replace, "The new log folder");
  command.example("events reduce runs -o summary", "Each folder in runs/ is a seed");
  command.example("events reduce runs/adam-* -o summary", "Each folder that is named is a seed");
  command.on_run([&arguments] {
    ProgressBar bar("reading");
    arguments.options.read = arguments.log.options;
    arguments.options.read.progress = bar.callback();
    print_report(reduce_log(arguments.log.paths, arguments.output, arguments.options),
                 arguments.output, "value");
    return Outcome::Success;
  });
}

}  // namespace tfkeep::cli::events
