#include <tfkeep/tensor_files.h>

#include "base/text.h"
#include "cli/ckpt/verbs.h"
#include "cli/output.h"
#include "formats/text/json/json_writer.h"
#include "storage/store.h"

namespace tfkeep::cli::ckpt {
namespace {

struct WatchArguments {
  Path folder;
  std::optional<double> timeout;
  double min_interval = 0;
  std::optional<std::uint64_t> count;
  bool json = false;
};

Outcome watch(const WatchArguments& arguments) {
  WatchOptions options{.min_interval = WatchOptions::Seconds(arguments.min_interval)};
  if (arguments.timeout) options.timeout.emplace(*arguments.timeout);
  if (!storage::is_folder(arguments.folder) && !storage::is_file(arguments.folder / "checkpoint"))
    note(arguments.folder.native() + " is not a folder yet; waiting for it");
  CheckpointWatcher watcher = watch_checkpoints(arguments.folder, options);
  for (std::uint64_t seen = 0; seen != arguments.count; ++seen) {
    const auto prefix = watcher.next();
    if (!prefix) break;
    std::string line;
    if (arguments.json)
      formats::JsonWriter(line).begin_object().field("path", prefix->native()).end_object();
    print((arguments.json ? line : printable(prefix->native())) + "\n");
    flush_printed();
  }
  return Outcome::Success;
}

}  // namespace

void define_watch(Command& group) {
  Command& verb = group.add("watch", "Print a folder's latest checkpoint, and then each new one");
  auto& arguments = verb.make_arguments<WatchArguments>();
  verb.argument("FOLDER", &arguments.folder, "Where a run saves its checkpoints");
  verb.option("--timeout", "SECONDS", &arguments.timeout, "Stop once none has come for this long");
  verb.option("--min-interval", "SECONDS", &arguments.min_interval,
              "Leave this long between two lines");
  verb.option("--count", "N", &arguments.count, "Stop after this many");
  verb.flag("--json", arguments.json, "Print JSON, a line for each checkpoint");
  verb.example("ckpt watch runs/first --timeout 3600 | xargs -n 1 ./evaluate",
               "Evaluate each checkpoint as it comes");
  verb.on_run([&] { return watch(arguments); });
}

}  // namespace tfkeep::cli::ckpt
