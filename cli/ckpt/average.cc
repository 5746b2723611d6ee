#include <fmt/core.h>
#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/checkpoint_edit.h>

#include "base/text.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/output.h"

namespace tfkeep::cli::ckpt {
namespace {

struct AverageArguments {
  std::vector<Path> checkpoints;
  OutputArguments output;
  std::optional<std::uint64_t> last;
  std::string weights;
  NameFilter filter;
};

Outcome average(const AverageArguments& arguments) {
  std::vector<Path> paths = arguments.checkpoints;
  if (arguments.last.has_value() != (paths.size() == 1)) {
    throw Error(ErrorCode::InvalidArgument,
                "name two or more checkpoints, or one folder with --last N");
  }
  if (arguments.last) paths = last_checkpoints(paths[0], *arguments.last);
  std::vector<std::shared_ptr<const TensorSource>> sources;
  sources.reserve(paths.size());
  for (const Path& path : paths) sources.push_back(open_checkpoint(path));
  const auto mean = average_checkpoints(
      sources, parse_numbers<double>(arguments.weights, "--weights takes numbers such as 1,2,4"),
      arguments.filter);
  save_output(mean, arguments.output);
  for (const auto& source : sources) {
    const bool newest = source->origin().path == mean->origin().path;
    note(fmt::format("  from {}{}", source->origin().path.native(),
                     newest ? ", which also gave all that is not averaged" : ""));
  }
  return Outcome::Success;
}

}  // namespace

void define_average(Command& group) {
  Command& verb = group.add("average", "Write the mean of several checkpoints' weights");
  auto& arguments = verb.make_arguments<AverageArguments>();
  verb.paths("CHECKPOINT", arguments.checkpoints,
             "Checkpoints in any formats, or a folder with --last");
  add_output_options(verb, arguments.output, Command::Need::Required);
  verb.option("--last", "N", &arguments.last, "Take the newest N in the folder");
  verb.option("--weights", "W,W,...", &arguments.weights,
              "One for each checkpoint, oldest first with --last");
  verb.option("--include", "PATTERN", &arguments.filter.include,
              "Average only these weights, and take the others from the newest. Repeatable");
  verb.option("--exclude", "PATTERN", &arguments.filter.exclude,
              "Take these from the newest. Repeatable");
  verb.example("ckpt average runs/first --last 5 -o averaged/model", "Smooth the end of a run");
  verb.example(
      "ckpt average base.safetensors tuned.safetensors --weights 0.3,0.7 -o mix.safetensors",
      "Mix two models");
  verb.on_run([&] { return average(arguments); });
}

}  // namespace tfkeep::cli::ckpt
