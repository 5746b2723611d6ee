#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "cli/events/verbs.h"
#include "cli/table.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::events {
namespace {

using Fit = Table::Fit;

struct ListArguments {
  LogArguments log;
  bool only_hparams = false;
  std::optional<std::string> sort;
  bool json = false;
};

void add_point(formats::JsonWriter& json, std::string_view name, const LogPoint& point,
               bool has_value) {
  json.key(name).begin_object();
  add_fields(json, point, has_value);
  json.end_object();
}

void add_run(formats::JsonWriter& json, const Run& run) {
  json.begin_object().field("name", run.name).key("files").begin_array();
  for (const Run::EventFile& file : run.files) json.value(file.path.string());
  json.end_array().field("discarded", run.discarded).key("tags").begin_array();
  for (const Series& series : run.series) {
    json.begin_object().field("tag", series.tag).field("kind", series.plugin);
    json.field("points", series.points);
    json.field("min_step", series.least_step).field("max_step", series.greatest_step);
    add_point(json, "first", series.first, series.is_scalar());
    add_point(json, "last", series.last, series.is_scalar());
    if (series.is_scalar()) add_point(json, "min", series.lowest, true);
    if (series.is_scalar()) add_point(json, "max", series.highest, true);
    json.end_object();
  }
  json.end_array().end_object();
}

void print_json(const EventLog& log, const std::vector<Trial>& trials) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object().key("runs").begin_array();
  for (const Run& run : log.runs()) {
    add_run(json, run);
    print(text);
    text.clear();
  }
  json.end_array().key("trials").begin_array();
  for (const Trial& trial : trials) {
    json.begin_object().field("run", trial.run).key("hparams").begin_object();
    for (const auto& [name, hparam] : trial.hparams) {
      json.key(name);
      std::visit([&](const auto& value) { json.value(value); }, hparam.value);
    }
    json.end_object().key("metrics").begin_object();
    for (const auto& [name, point] : trial.metrics) add_point(json, name, point, true);
    json.end_object().end_object();
  }
  json.end_array().key("traces").begin_array();
  for (const ProfileFile& profile : log.profiles()) json.value(profile.path.string());
  json.end_array().end_object().end_line();
  print(text);
}

void print_series(const EventLog& log) {
  Table table({{"RUN", Fit::Shorten},
               {"TAG", Fit::Shorten},
               {"KIND"},
               {"POINTS", Fit::Right},
               {"STEPS", Fit::Right},
               {"LAST", Fit::Right},
               {"MIN", Fit::Right},
               {"AT", Fit::Right},
               {"MAX", Fit::Right},
               {"AT", Fit::Right}});
  std::uint64_t points = 0;
  std::set<std::string_view> tags;
  const auto add_row = [&](std::vector<std::string> cells, Style style) {
    cells.resize(10);
    table.add_row(cells, style);
  };
  for (const Run& run : log.runs()) {
    const LogFilter& filter = log.options().filter;
    if (run.series.empty() && filter.tags.empty() && filter.plugins.empty()) {
      add_row({run.name, "", "", "0"}, Style::Dim);
    }
    for (const Series& series : run.series) {
      std::string steps = std::to_string(series.least_step);
      if (series.greatest_step != series.least_step)
        steps += fmt::format("..{}", series.greatest_step);
      std::vector<std::string> cells{run.name, series.tag,
                                     series.plugin.empty() ? "tensor" : series.plugin,
                                     with_separators(series.points), steps};
      if (series.is_scalar()) {
        cells.insert(cells.end(),
                     {short_number(series.last.value), short_number(series.lowest.value),
                      std::to_string(series.lowest.step), short_number(series.highest.value),
                      std::to_string(series.highest.step)});
      }
      add_row(std::move(cells), Style::Plain);
      points += series.points;
      tags.insert(series.tag);
    }
  }
  if (!log.runs().empty()) table.print();
  print(fmt::format("{}, {}, {}", counted(log.runs().size(), "run"), counted(tags.size(), "tag"),
                    counted(points, "point")));
  if (!log.profiles().empty()) print(", " + counted(log.profiles().size(), "profiler trace"));
  print("\n");
}

void print_trials(const std::vector<Trial>& trials) {
  std::set<std::string> hparams;
  std::set<std::string> metrics;
  for (const Trial& trial : trials) {
    for (const auto& entry : trial.hparams) hparams.insert(entry.first);
    for (const auto& entry : trial.metrics) metrics.insert(entry.first);
  }
  std::vector<Table::Column> columns{{"RUN", Fit::Shorten}};
  for (const std::string& name : hparams) columns.push_back({name, Fit::Shorten});
  for (const std::string& name : metrics) columns.push_back({name, Fit::Right});
  Table table(std::move(columns));
  const auto text_of = [](const auto& value) { return fmt::format("{}", value); };
  for (const Trial& trial : trials) {
    std::vector<std::string> cells{trial.run};
    for (const std::string& name : hparams) {
      const auto found = trial.hparams.find(name);
      cells.push_back(found == trial.hparams.end() ? "" : std::visit(text_of, found->second.value));
    }
    for (const std::string& name : metrics) {
      const auto found = trial.metrics.find(name);
      cells.push_back(found == trial.metrics.end() ? "" : short_number(found->second.value));
    }
    table.add_row(cells);
  }
  table.print();
}

Outcome run(const ListArguments& arguments) {
  const EventLog log = arguments.log.open();
  const std::vector<Trial> trials = trials_of(log, arguments.sort);
  if (arguments.json) {
    print_json(log, trials);
    return Outcome::Success;
  }
  if (arguments.only_hparams && trials.empty()) {
    throw Error(ErrorCode::NotFound, "no run has hyperparameters");
  }
  if (!arguments.only_hparams) print_series(log);
  if (!arguments.only_hparams && !trials.empty()) print("\n");
  if (!trials.empty()) print_trials(trials);
  return Outcome::Success;
}

}  // namespace

void define_ls(Command& group) {
  Command& command = group.add("ls", "List runs and tags, with their last and best values");
  auto& arguments = command.make_arguments<ListArguments>();
  arguments.log.define(command);
  arguments.log.define_kinds(command);
  command.flag("--hparams", arguments.only_hparams,
               "Show only hyperparameters against final metrics");
  command.option("--sort", "METRIC", &arguments.sort, "Order those by a metric, lowest first");
  command.json_flag(arguments.json);
  command.example("events ls runs", "Everything under runs/");
  command.example("events ls runs --hparams --sort loss", "Which trial ended with the lowest loss");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::events
