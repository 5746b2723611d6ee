#include <fmt/core.h>
#include <tfkeep/checkpoint_analysis.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "cli/ckpt/shared.h"
#include "cli/ckpt/verbs.h"
#include "cli/progress_bar.h"
#include "cli/table.h"
#include "cli/values.h"

namespace tfkeep::cli::ckpt {
namespace {

using History = std::vector<HistoryEntry>;

struct HistoryArguments {
  std::vector<Path> paths;
  std::optional<std::string> tensor;
  bool json = false;
};

std::optional<std::int64_t> step_of(const HistoryEntry& entry) {
  return entry.step ? entry.step : entry.checkpoint.number;
}

/// A kind of value that is not finite.
struct NotFinite {
  const char* title;
  const char* json_key;
  std::vector<std::string> HistoryEntry::* tensors;

  [[nodiscard]] const HistoryEntry* first_in(const History& history) const {
    const auto found = std::ranges::find_if(
        history, [&](const HistoryEntry& entry) { return !(entry.*tensors).empty(); });
    return found == history.end() ? nullptr : &*found;
  }
};

constexpr NotFinite not_finite[] = {{"NaN", "first_nan", &HistoryEntry::with_nan},
                                    {"Infinity", "first_infinity", &HistoryEntry::with_infinity}};

std::string state_of(const HistoryEntry& entry) {
  if (!entry.checkpoint.time) return "missing";
  return entry.fault ? "damaged" : entry.has_checksums ? "sound" : "no checksums";
}

void print_json(const History& history) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object().key("checkpoints").begin_array();
  for (const HistoryEntry& entry : history) {
    json.begin_object().field("path", entry.checkpoint.path.native());
    step_of(entry) ? json.field("step", *step_of(entry)) : json.key("step").null();
    entry.checkpoint.time ? json.field("time", *entry.checkpoint.time) : json.key("time").null();
    json.field("bytes", entry.bytes)
        .field("sound", !entry.fault)
        .field("state", state_of(entry))
        .key("with_nan")
        .array(entry.with_nan)
        .key("with_infinity")
        .array(entry.with_infinity);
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
  json.end_array();
  for (const NotFinite& kind : not_finite) {
    const HistoryEntry* first = kind.first_in(history);
    first != nullptr ? json.field(kind.json_key, first->checkpoint.path.native())
                     : json.key(kind.json_key).null();
  }
  json.end_object().end_line();
  print(text);
}

void print_table(const History& history, bool follows) {
  std::vector<Table::Column> columns{{"CHECKPOINT", Table::Fit::Shorten},
                                     {"STEP", Table::Fit::Right},
                                     {"TIME"},
                                     {"SIZE", Table::Fit::Right},
                                     {"STATE"},
                                     {"WITH NAN", Table::Fit::Right},
                                     {"WITH INF", Table::Fit::Right}};
  for (const char* title : {"MIN", "MAX", "MEAN", "STD", "NORM"}) {
    if (follows) columns.push_back({title, Table::Fit::Right});
  }
  Table table(columns);
  for (const HistoryEntry& entry : history) {
    std::vector<std::string> cells{entry.checkpoint.name,
                                   step_of(entry) ? std::to_string(*step_of(entry)) : "-",
                                   time_text(entry.checkpoint.time.value_or(NAN)),
                                   entry.checkpoint.time ? byte_size(entry.bytes) : "-",
                                   state_of(entry),
                                   with_separators(entry.with_nan.size()),
                                   with_separators(entry.with_infinity.size())};
    const Statistics found = entry.followed.value_or(Statistics{});
    const auto of_finite = [&](double value) { return figure(found.finite() > 0 ? value : NAN); };
    cells.insert(cells.end(),
                 {found.negative_infinity > 0 ? "-inf" : of_finite(found.min),
                  found.positive_infinity > 0 ? "inf" : of_finite(found.max), of_finite(found.mean),
                  of_finite(found.deviation), of_finite(found.norm())});
    const bool is_finite = entry.with_nan.empty() && entry.with_infinity.empty();
    table.add_row(cells, entry.fault ? Style::Red : is_finite ? Style::Plain : Style::Yellow);
  }
  table.print();
  const char* gap = "\n";
  for (const NotFinite& kind : not_finite) {
    const HistoryEntry* first = kind.first_in(history);
    if (first == nullptr) continue;
    const std::vector<std::string>& tensors = first->*kind.tensors;
    print(fmt::format(
        "{}{} first appears in {}: in {}{}\n", std::exchange(gap, ""), kind.title,
        printable(first->checkpoint.name), printable(short_key(tensors[0])),
        tensors.size() > 1 ? " and " + counted(tensors.size() - 1, "other tensor") : ""));
  }
  for (const HistoryEntry& entry : history) {
    if (entry.fault && entry.checkpoint.time) note(entry.fault->finding());
  }
}

}  // namespace

void define_history(Command& group) {
  Command& verb = group.add(
      "history", "Show each checkpoint of a run, and where NaN or infinity first appears");
  auto& arguments = verb.make_arguments<HistoryArguments>();
  verb.paths("CHECKPOINT", arguments.paths, "A run's folder, or checkpoints, oldest first");
  verb.option("--tensor", "NAME", &arguments.tensor,
              "Also show this tensor's statistics over time");
  verb.json_flag(arguments.json);
  verb.example("ckpt history runs/first", "Which checkpoint can I go back to?");
  verb.example("ckpt history runs/first --tensor dense/kernel", "Watch one weight drift");
  verb.on_run([&] {
    ProgressBar bar("reading");
    const History history =
        arguments.paths.size() == 1
            ? checkpoint_history(arguments.paths[0], arguments.tensor, bar.callback())
            : history_of(arguments.paths, arguments.tensor, bar.callback());
    arguments.json ? print_json(history) : print_table(history, arguments.tensor.has_value());
    return Outcome::Success;
  });
}

}  // namespace tfkeep::cli::ckpt
