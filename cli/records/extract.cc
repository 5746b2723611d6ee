#include <fmt/core.h>
#include <tfkeep/inspect_records.h>
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/records/verbs.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::records {
namespace {

struct ExtractArguments {
  DatasetArgument dataset;
  Path output;
  ExtractFeaturesOptions options;
  bool json = false;
};

Outcome run(ExtractArguments& arguments) {
  ProgressBar bar("extracting");
  arguments.options.progress = bar.callback();
  const std::uint64_t count =
      extract_features(arguments.dataset.open(), arguments.output, arguments.options);
  if (arguments.json) {
    print_json([&](formats::JsonWriter& json) { json.field("files", count); });
  } else {
    note(fmt::format("wrote {} to {}", counted(count, "file"), arguments.output.string()));
  }
  return Outcome::Success;
}

}  // namespace

void define_extract(Command& group) {
  Command& command = group.add("extract", "Write images and other bytes features to files");
  auto& arguments = command.make_arguments<ExtractArguments>();
  arguments.dataset.define(command);
  command.output_options(arguments.output, arguments.options.replace, "A folder");
  command.option("--feature", "NAME", &arguments.options.features,
                 "A feature to write; may be repeated (default: those that are not text)");
  command.option("--name-from", "NAME", &arguments.options.name_feature,
                 "A feature to add to each file's name");
  command.json_flag(arguments.json);
  command.example("records extract train.tfrecord -o images --name-from label",
                  "Gives images/00000-7.png and so on");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records
