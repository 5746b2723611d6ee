#include <tfkeep/log_plot.h>

#include <algorithm>

#include "base/text.h"
#include "cli/events/terminal_plot.h"
#include "cli/events/verbs.h"
#include "cli/output.h"

namespace tfkeep::cli::events {
namespace {

struct PlotArguments {
  LogArguments log;
  PlotOptions options;
  Path output;
  bool force = false;
  std::optional<std::uint64_t> width;
  std::uint64_t height = 16;
};

Outcome run(const PlotArguments& arguments) {
  const std::vector<Plot> plots = plot_scalars(arguments.log.open(), arguments.options);
  if (arguments.output.empty()) {
    const std::uint64_t width =
        arguments.width.value_or(std::min<std::size_t>(terminal_width().value_or(80), 120));
    print_plots(plots, std::clamp<std::uint64_t>(width, 30, 1000),
                std::clamp<std::uint64_t>(arguments.height, 3, 500));
  } else {
    write_svg(plots, arguments.output, arguments.force);
    note("wrote " + counted(plots.size(), "plot") + " to " + arguments.output.string());
  }
  return Outcome::Success;
}

}  // namespace

void define_plot(Command& group) {
  Command& command = group.add("plot", "Draw scalars in the terminal, or as SVG");
  auto& arguments = command.make_arguments<PlotArguments>();
  arguments.log.define(command);
  command.option("-s,--smooth", "WEIGHT", &arguments.options.smoothing,
                 "Smooth as TensorBoard does, from 0 up to 1");
  command.flag("--log", arguments.options.log_scale, "Use a logarithmic axis for the values");
  command.flag("--time", arguments.options.by_time, "Plot against seconds rather than steps");
  command.option("--width", "N", &arguments.width, "Columns of text for a plot");
  command.option("--height", "N", &arguments.height, "Rows of text for a plot");
  command.output_options(arguments.output, arguments.force, "An .svg file, instead of the terminal",
                         Command::Need::Optional);
  command.example("events plot runs --tag loss --smooth 0.9 --log", "One curve for each run");
  command.example("events plot runs -o curves.svg", "Every scalar, as a picture");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::events
