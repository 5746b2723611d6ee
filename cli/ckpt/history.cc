#include <fmt/core.h>
#include <tfkeep/checkpoint_analysis.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/progress_bar.h"
#include "cli/table.h"
#include "cli/values.h"

namespace tfkeep::cli::ckpt {
namespace {

using History = std::vector<HistoryEntry>;

struct Arguments {
  std::filesystem::path folder;
  std::optional<std::string> tensor;
  bool json = false;
};

std::optional<std::int64_t> step_of(const HistoryEntry& entry) {
  return entry.step ? entry.step : entry.checkpoint.number;
}

const HistoryEntry* first_with_nan(const History& history) {
  const auto found = std::ranges::find_if(
      history, [](const HistoryEntry& entry) { return !entry.with_nan.empty(); });
  return found == history.end() ? nullptr : &*found;
}

std::string state_of(const HistoryEntry& entry) {
  if (!entry.checkpoint.time) return "missing";
  return entry.fault ? "damaged" : entry.has_checksums ? "sound" : "no checksums";
}

void print_json(const History& history) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().key("checkpoints").begin_array();
  for (const HistoryEntry& entry : history) {
    json.begin_object().field("path", entry.checkpoint.path.native());
    step_of(entry) ? json.field("step", *step_of(entry)) : json.key("step").null();
    entry.checkpoint.time ? json.field("time", *entry.checkpoint.time) : json.key("time").null();
    json.field("bytes", entry.bytes)
        .field("sound", !entry.fault)
        .field("state", state_of(entry))
        .key("with_nan")
        .array(entry.with_nan);
    if (entry.fault) {
      write_error_fields(json.key("damage").begin_object(), *entry.fault);
      json.end_object();
    }
    if (entry.followed) {
      write_statistics_fields(json.key("tensor").begin_object(), *entry.followed);
      json.end_object();
    }
    json.end_object();
  }
  const HistoryEntry* first = first_with_nan(history);
  json.end_array().key("first_nan");
  (first != nullptr ? json.value(first->checkpoint.path.native()) : json.null())
      .end_object()
      .end_line();
  print(text);
}

void print_table(const History& history, bool follows) {
  std::vector<Table::Column> columns{{"CHECKPOINT", Table::Fit::Shorten},
                                     {"STEP", Table::Fit::Right},
                                     {"TIME"},
                                     {"SIZE", Table::Fit::Right},
                                     {"STATE"},
                                     {"WITH NAN", Table::Fit::Right}};
  for (const char* title : {"MIN", "MAX", "MEAN", "STD", "NORM"}) {
    if (follows) columns.push_back({title, Table::Fit::Right});
  }
  Table table(columns);
  for (const HistoryEntry& entry : history) {
    std::vector<std::string> cells{entry.checkpoint.path.filename(),
                                   step_of(entry) ? std::to_string(*step_of(entry)) : "-",
                                   time_text(entry.checkpoint.time.value_or(NAN)),
                                   entry.checkpoint.time ? byte_size(entry.bytes) : "-",
                                   state_of(entry),
                                   with_separators(entry.with_nan.size())};
    const Statistics found = entry.followed.value_or(Statistics{});
    for (const double value : {found.min, found.max, found.mean, found.deviation, found.norm()})
      cells.push_back(figure(found.finite() > 0 ? value : NAN));
    table.add_row(cells, entry.fault              ? Style::Red
                         : entry.with_nan.empty() ? Style::Plain
                                                  : Style::Yellow);
  }
  table.print();
  if (const HistoryEntry* first = first_with_nan(history)) {
    const std::size_t others = first->with_nan.size() - 1;
    print(fmt::format("\nNaN first appears in {}: in {}{}\n",
                      printable(first->checkpoint.path.filename().native()),
                      printable(short_key(first->with_nan[0])),
                      others > 0 ? " and " + counted(others, "other tensor") : ""));
  }
  for (const HistoryEntry& entry : history) {
    if (entry.fault && entry.checkpoint.time) note(entry.fault->finding());
  }
}

}  // namespace

void define_history(Command& group) {
  Command& verb =
      group.add("history", "Show each checkpoint of a run, and where NaN first appears");
  auto& arguments = verb.make_arguments<Arguments>();
  verb.argument("FOLDER", &arguments.folder, "The folder that holds the checkpoints");
  verb.option("--tensor", "NAME", &arguments.tensor,
              "Also show this tensor's statistics over time");
  verb.json_flag(arguments.json);
  verb.example("ckpt history runs/first", "Which checkpoint can I go back to?");
  verb.example("ckpt history runs/first --tensor dense/kernel", "Watch one weight drift");
  verb.on_run([&] {
    ProgressBar bar("reading");
    const History history = checkpoint_history(arguments.folder, arguments.tensor, bar.callback());
    arguments.json ? print_json(history) : print_table(history, arguments.tensor.has_value());
    return Outcome::Success;
  });
}

}  // namespace tfkeep::cli::ckpt
