#include <tfkeep/log_convert.h>

#include "base/text.h"
#include "cli/events/verbs.h"
#include "cli/progress_bar.h"

namespace tfkeep::cli::events {
namespace {

struct ConvertArguments {
  LogArguments log;
  Path output;
  std::vector<std::string> run_names, tag_names;
  ConvertLogOptions options;
};

/// Names such as "lr=0.1" hold the sign themselves, so an arrow may stand for it.
std::vector<Renaming> renamings_in(const std::vector<std::string>& words) {
  std::vector<Renaming> renamings;
  for (const std::string& word : words) {
    const std::string_view sign = word.find("=>") == std::string::npos ? "=" : "=>";
    const std::size_t at = word.find(sign);
    if (at == std::string::npos || at != word.rfind(sign) || at + sign.size() == word.size()) {
      throw Error(ErrorCode::InvalidArgument, quote(word) + " is not one old and one new name",
                  "write OLD=NEW, or 'OLD=>NEW' if a name holds an equals sign");
    }
    renamings.emplace_back(word.substr(0, at), word.substr(at + sign.size()));
  }
  return renamings;
}

Outcome run(ConvertArguments& arguments) {
  ProgressBar bar("reading");
  ConvertLogOptions& options = arguments.options;
  options.read = arguments.log.options;
  options.read.progress = bar.callback();
  options.run_names = renamings_in(arguments.run_names);
  options.tag_names = renamings_in(arguments.tag_names);
  print_report(convert_log(arguments.log.paths, arguments.output, options), arguments.output,
               "value");
  return Outcome::Success;
}

}  // namespace

void define_convert(Command& group) {
  Command& command =
      group.add("convert", "Filter, rename, thin, merge or cut logs into a new folder");
  auto& arguments = command.make_arguments<ConvertArguments>();
  arguments.log.define(command);
  arguments.log.define_kinds(command);
  command.option("--rename-tag", "OLD=NEW", &arguments.tag_names,
                 "Rename a tag, or with 'OLD*=NEW*', the start of many; may be repeated");
  command.option("--rename-run", "OLD=NEW", &arguments.run_names,
                 "Likewise for runs; those that get one name are merged");
  command.flag("--merge", arguments.options.merge, "Put all the runs in one");
  command.option("--every", "N", &arguments.options.every, "Keep each Nth point, and the last");
  command.option("--max-points", "N", &arguments.options.most_points,
                 "Keep at most N evenly spread points of each tag");
  command.output_options(arguments.output, arguments.options.replace, "The new log folder");
  command.example("events convert runs --kind scalars --max-points 1000 -o small",
                  "A log that is small enough to share");
  command.example("events convert part1 part2 --merge --to-step 5000 -o whole",
                  "Join the parts of one run, and cut its end off");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::events
