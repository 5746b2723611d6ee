#include <fmt/core.h>
#include <tfkeep/log_convert.h>

#include <cmath>

#include "base/text.h"
#include "cli/events/verbs.h"
#include "cli/groups.h"
#include "cli/output.h"
#include "cli/progress_bar.h"

namespace tfkeep::cli {

void define_events(Command& program) {
  Command& group = program.add("events", "Read and write TensorBoard logs");
  events::define_ls(group);
  events::define_export(group);
  events::define_plot(group);
  events::define_tail(group);
  events::define_verify(group);
  events::define_repair(group);
  events::define_convert(group);
  events::define_reduce(group);
  events::define_extract(group);
  events::define_log(group);
}

namespace events {

void LogArguments::define_names(Command& command) {
  command.paths("logdir", paths, "Log folders or event files");
  command.option("-r,--run", "PATTERN", &options.filter.runs,
                 "Only runs of this name, where * stands for any text; may be repeated");
  command.option("-t,--tag", "PATTERN", &options.filter.tags, "Only tags of this name, likewise");
}

void LogArguments::define(Command& command) {
  define_names(command);
  command.option("--from-step", "N", &options.filter.first_step, "Only this step and later ones");
  command.option("--to-step", "N", &options.filter.last_step, "Only this step and earlier ones");
  command.flag("--all", options.keep_discarded, "Keep the points that a restart discarded");
  command.flag("--skip-damage", options.skip_damage, "Read what is intact in a damaged file");
}

void LogArguments::define_kinds(Command& command) {
  command.option("-k,--kind", "PATTERN", &options.filter.plugins,
                 "Only this kind: scalars, histograms, images, audio, text, graph* and so on");
}

EventLog LogArguments::open() const {
  ProgressBar bar("reading");
  LogOptions watched = options;
  watched.progress = bar.callback();
  EventLog log(paths, std::move(watched));
  print_notes(log.notes());
  return log;
}

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& line : notes) note(line);
}

void print_report(const FolderReport& report, const Path& output, std::string_view noun) {
  print_notes(report.notes);
  note(fmt::format("wrote {} in {} to {}", counted(report.items, noun), counted(report.runs, "run"),
                   output.string()));
}

void add_fields(formats::JsonWriter& json, const LogPoint& point, bool has_value) {
  json.field("step", point.step).field("wall_time", point.wall_time);
  if (has_value && point.is_float32) json.field("value", static_cast<float>(point.value));
  if (has_value && !point.is_float32) json.field("value", point.value);
}

std::string short_number(double value) {
  return std::isnan(value) ? "nan" : fmt::format("{:.6g}", value);
}

}  // namespace events
}  // namespace tfkeep::cli
