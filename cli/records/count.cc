#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/records/verbs.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::records {
namespace {

struct CountArguments {
  DatasetArgument dataset;
  bool json = false;
};

Outcome run(const CountArguments& arguments) {
  const Dataset dataset = arguments.dataset.open();
  ProgressBar bar("counting");
  const std::uint64_t count = count_records(dataset, bar.callback());
  if (arguments.json) {
    print_json([&](formats::JsonWriter& json) {
      json.field("records", count).field("files", dataset.files().size());
    });
  } else {
    print(std::to_string(count) + "\n");
  }
  return Outcome::Success;
}

}  // namespace

void define_count(Command& group) {
  Command& command = group.add("count", "Count the records, checking every checksum");
  auto& arguments = command.make_arguments<CountArguments>();
  arguments.dataset.define(command);
  command.json_flag(arguments.json);
  command.example("records count train.tfrecord", "One file, plain or compressed");
  command.example("records count train@64", "A whole set of shards");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records
