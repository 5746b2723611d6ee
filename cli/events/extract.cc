#include <tfkeep/log_convert.h>

#include "cli/events/verbs.h"
#include "cli/progress_bar.h"

namespace tfkeep::cli::events {

void define_extract(Command& group) {
  struct ExtractArguments {
    LogArguments log;
    Path output;
    bool force = false;
  };
  Command& command = group.add("extract", "Write images, audio, text, graphs and traces to files");
  auto& arguments = command.make_arguments<ExtractArguments>();
  arguments.log.define(command);
  arguments.log.define_kinds(command);
  command.output_options(arguments.output, arguments.force, "The folder for the files");
  command.example("events extract runs --kind images -o pictures",
                  "A file for each image and step");
  command.example("events extract runs --kind traces -o traces", "Profiles, as JSON for Perfetto");
  command.on_run([&arguments] {
    ProgressBar bar("reading");
    arguments.log.options.progress = bar.callback();
    print_report(extract_files(arguments.log.paths, arguments.output, arguments.log.options,
                               arguments.force),
                 arguments.output, "file");
    return Outcome::Success;
  });
}

}  // namespace tfkeep::cli::events
