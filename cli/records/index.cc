#include <fmt/core.h>
#include <tfkeep/record_index.h>
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/records/verbs.h"

namespace tfkeep::cli::records {
namespace {

struct IndexArguments {
  Path input;
  Path output = "-";
  bool force = false;
};

Outcome run(const IndexArguments& arguments) {
  ProgressBar bar("indexing");
  const std::uint64_t count =
      write_record_index(arguments.input, arguments.output, arguments.force, bar.callback());
  if (arguments.output != "-")
    note(fmt::format("wrote the index of {} to {}", counted(count, "record"),
                     arguments.output.string()));
  return Outcome::Success;
}

}  // namespace

void define_index(Command& group) {
  Command& command =
      group.add("index", "Write each record's offset and size, as NVIDIA DALI reads them");
  auto& arguments = command.make_arguments<IndexArguments>();
  command.argument("file", &arguments.input, "An uncompressed TFRecord file");
  command.output_options(arguments.output, arguments.force, "The index (default stdout)",
                         Command::Need::Optional);
  command.example("records index train.tfrecord -o train.idx", "For random access");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records
