#include <tfkeep/log_repair.h>

#include "base/text.h"
#include "cli/events/verbs.h"
#include "cli/output.h"
#include "cli/progress_bar.h"

namespace tfkeep::cli::events {
namespace {

struct RepairArguments {
  Path input;
  Path output;
  bool force = false;
  bool json = false;
};

Outcome run(const RepairArguments& arguments) {
  ProgressBar bar("repairing");
  const std::vector<EventFileCheck> checks =
      repair_log(arguments.input, arguments.output, arguments.force, bar.callback());
  if (arguments.output != "-") print_checks(checks, arguments.json);
  std::uint64_t lost = 0;
  for (const EventFileCheck& check : checks) lost += check.lost_bytes;
  note("wrote the intact events to " + arguments.output.string() + ", and left out " +
       counted(lost, "byte"));
  return lost == 0 ? Outcome::Success : Outcome::Finding;
}

}  // namespace

void define_repair(Command& group) {
  Command& command = group.add("repair", "Copy the intact events; exit 1 if bytes were left out");
  auto& arguments = command.make_arguments<RepairArguments>();
  command.argument("logdir", &arguments.input, "A log folder or an event file");
  command.output_options(arguments.output, arguments.force, "A new folder, or for a file, a file");
  command.json_flag(arguments.json);
  command.example("events repair runs -o repaired", "Recover what follows the damage");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::events
