#include <fmt/core.h>
#include <tfkeep/checkpoint_manager.h>

#include "base/text.h"
#include "cli/ckpt/verbs.h"
#include "cli/output.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::ckpt {
namespace {

struct PruneArguments {
  Path folder;
  std::uint64_t keep = 0;
  bool dry_run = false;
  bool json = false;
};

Outcome prune(const PruneArguments& arguments) {
  const PruneResult result = prune_checkpoints(arguments.folder, arguments.keep, arguments.dry_run);
  const struct {
    const char* done;
    const char* planned;
    const std::vector<Path>& prefixes;
  } lists[] = {{"deleted", "would delete", result.deleted},
               {"spared", "would spare", result.spared},
               {"kept", "would keep", result.kept}};

  std::string text;
  formats::JsonWriter json(text);
  if (arguments.json) json.begin_object().field("dry_run", arguments.dry_run);
  for (const auto& [done, planned, prefixes] : lists) {
    const std::vector<std::string> names(prefixes.begin(), prefixes.end());
    if (arguments.json) {
      json.key(done).array(names);
      continue;
    }
    for (const std::string& name : names)
      text += fmt::format("{} {}\n", arguments.dry_run ? planned : done, printable(name));
  }
  if (arguments.json) json.end_object().end_line();
  print(text);
  return Outcome::Success;
}

}  // namespace

void define_prune(Command& group) {
  Command& verb = group.add("prune", "Delete old checkpoints, sparing the best and the preserved");
  auto& arguments = verb.make_arguments<PruneArguments>();
  verb.argument("FOLDER", &arguments.folder,
                "A folder with a state file; only what that lists is deleted");
  verb.option("--keep", "N", &arguments.keep, "How many of the newest to keep",
              Command::Need::Required);
  verb.flag("--dry-run", arguments.dry_run, "Say what would be deleted");
  verb.json_flag(arguments.json);
  verb.example("ckpt prune runs/first --keep 2 --dry-run", "Look first");
  verb.example("ckpt prune runs/first --keep 2", "Free the space");
  verb.on_run([&] { return prune(arguments); });
}

}  // namespace tfkeep::cli::ckpt
