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

/// A kind of value that is not finite.
struct NotFinite {
  const char* title;
  const char* json_key;
  std::vector<std::string> HistoryEntry::* tensors;
  const char* turned_json_key;
  std::vector<std::string> HistoryEntry::* turned;
};

constexpr NotFinite not_finite[] = {
    {"NaN", "first_nan", &HistoryEntry::with_nan, "turned_nan", &HistoryEntry::turned_nan},
    {"Infinity", "first_infinity", &HistoryEntry::with_infinity, "turned_infinite",
     &HistoryEntry::turned_infinite}};

template <class List>
const HistoryEntry* first_with(const History& history, List HistoryEntry::* list) {
  const auto found = std::ranges::find_if(
      history, [&](const HistoryEntry& entry) { return !(entry.*list).empty(); });
  return found == history.end() ? nullptr : &*found;
}

std::string state_of(const HistoryEntry& entry) {
  if (!entry.checkpoint.time) return "missing";
  return entry.fault ? "damaged" : entry.has_checksums ? "sound" : "no checksums";
}

void write_path_and_step(formats::JsonWriter& json, const HistoryEntry& entry) {
  json.field("path", entry.checkpoint.path.native());
  const auto step = entry.step_or_number();
  step ? json.field("step", *step) : json.key("step").null();
}

void write_growth(formats::JsonWriter& json, const HistoryEntry& entry, const Growth& growth) {
  json.begin_object().field("tensor", growth.key).field("name", growth.name);
  write_path_and_step(json, entry);
  json.field("norm", growth.norm);
  json.field("largest_norm", growth.largest_norm);
  write_path_and_step(json.key("before").begin_object(), *(&entry - growth.checkpoints_back));
  json.field("norm", growth.norm_before).end_object().end_object();
}

void print_json(const History& history) {
  std::string text;
  formats::JsonWriter json(text);
  json.begin_object().key("checkpoints").begin_array();
  for (const HistoryEntry& entry : history) {
    write_path_and_step(json.begin_object(), entry);
    entry.checkpoint.time ? json.field("time", *entry.checkpoint.time) : json.key("time").null();
    json.field("bytes", entry.bytes)
        .field("sound", !entry.fault)
        .field("state", state_of(entry))
        .key("with_nan")
        .array(entry.with_nan)
        .key("with_infinity")
        .array(entry.with_infinity);
    for (const NotFinite& kind : not_finite)
      json.key(kind.turned_json_key).array(entry.*kind.turned);
    entry.norm ? json.field("norm", *entry.norm) : json.key("norm").null();
    json.key("growing").begin_array();
    for (const Growth& growth : entry.growing) json.value(growth.key);
    json.end_array();
    if (entry.fault) {
      write_error_fields(json.key("damage").begin_object(), *entry.fault);
      json.end_object();
    }
    if (entry.followed) {
      write_statistics_fields(json.key("tensor").begin_object(), *entry.followed);
      json.end_object();
    }
    json.end_object();
    print(std::exchange(text, {}));
  }
  json.end_array().key("first_growth");
  const HistoryEntry* const growing = first_with(history, &HistoryEntry::growing);
  growing != nullptr ? write_growth(json, *growing, growing->growing[0]) : void(json.null());
  const std::optional<Growth>& most = history.back().most_grown;
  most ? write_growth(json.key("most_grown"), history.back(), *most)
       : void(json.key("most_grown").null());
  for (const NotFinite& kind : not_finite) {
    const HistoryEntry* first = first_with(history, kind.tensors);
    first != nullptr ? json.field(kind.json_key, first->checkpoint.path.native())
                     : json.key(kind.json_key).null();
  }
  json.end_object().end_line();
  print(text);
}

/// "ckpt-5 (step 500)".
std::string place_of(const HistoryEntry& entry) {
  const auto step = entry.step_or_number();
  return printable(entry.checkpoint.name) + (step ? fmt::format(" (step {})", *step) : "");
}

std::vector<std::string> growth_findings(const History& history) {
  const HistoryEntry* const first = first_with(history, &HistoryEntry::growing);
  if (first == nullptr) {
    const std::optional<Growth>& most = history.back().most_grown;
    constexpr double notable = 2;
    if (!most || most->excess < notable) return {};
    return {fmt::format(
        "No weight is seen to run away. The most grown is {}: from a norm of {} in {} to {}",
        printable(most->name), figure(most->norm_before),
        place_of(*(&history.back() - most->checkpoints_back)), figure(most->norm))};
  }
  const Growth& growth = first->growing[0];
  std::vector<std::string> lines{
      fmt::format("Growth begins in {}: in {}", place_of(*first), printable(growth.name)),
      fmt::format("Its norm goes from {} in {} to {}{}", figure(growth.norm_before),
                  place_of(*(first - growth.checkpoints_back)), figure(growth.norm),
                  growth.largest_norm > growth.norm
                      ? ", and later to " + figure(growth.largest_norm)
                      : "")};
  std::size_t later = 0;
  for (const HistoryEntry* entry = first + 1; entry != history.data() + history.size(); ++entry)
    later += entry->growing.size();
  const std::size_t alongside = first->growing.size() - 1;
  if (alongside + later > 0) {
    lines.push_back(fmt::format("Other weights that run away: {} from there on, and {} from later",
                                with_separators(alongside), with_separators(later)));
  }
  return lines;
}

void print_findings(const History& history) {
  std::vector<std::string> lines = growth_findings(history);
  for (const NotFinite& kind : not_finite) {
    const HistoryEntry* first = first_with(history, kind.tensors);
    if (first == nullptr) continue;
    const auto add = [&](const char* event, const HistoryEntry& entry,
                         const std::vector<std::string>& tensors) {
      lines.push_back(fmt::format(
          "{} first {} in {}: in {}{}", kind.title, event, printable(entry.checkpoint.name),
          printable(path_of_key(tensors[0])),
          tensors.size() > 1 ? " and " + counted(tensors.size() - 1, "other tensor") : ""));
    };
    const HistoryEntry* const turning = first_with(history, kind.turned);
    add("appears", *first, first->*kind.tensors);
    if (turning != nullptr && turning != first)
      add("spreads to a weight", *turning, turning->*kind.turned);
  }
  if (!lines.empty()) print("\n");
  for (const std::string& line : lines) print_sentence(line);
  for (const HistoryEntry& entry : history) {
    if (entry.fault && entry.checkpoint.time) note(entry.fault->finding());
  }
}

void print_table(const History& history, bool follows) {
  constexpr auto left = Table::Fit::Left;
  constexpr auto right = Table::Fit::Right;
  const bool is_all_sound = std::ranges::none_of(
      history, [](const HistoryEntry& entry) { return entry.fault.has_value(); });
  std::vector<Table::Column> columns{{"CHECKPOINT", Table::Fit::Shorten},
                                     {"STEP", right},
                                     {"TIME", left, 12},
                                     {"SIZE", right, 11},
                                     {"STATE", left, is_all_sound ? 10 : 1},
                                     {"WITH NAN", right, 4},
                                     {"WITH INF", right, 7},
                                     {"TOTAL NORM", right, 3}};
  if (follows) {
    columns.insert(columns.end(), {{"MIN", right, 6},
                                   {"MAX", right, 5},
                                   {"MEAN", right, 9},
                                   {"STD", right, 8},
                                   {"NORM", right, 2}});
  }
  Table table(columns);
  for (const HistoryEntry& entry : history) {
    const auto step = entry.step_or_number();
    std::vector<std::string> cells{entry.checkpoint.name,
                                   step ? std::to_string(*step) : "-",
                                   time_text(entry.checkpoint.time.value_or(NAN)),
                                   entry.checkpoint.time ? byte_size(entry.bytes) : "-",
                                   state_of(entry),
                                   with_separators(entry.with_nan.size()),
                                   with_separators(entry.with_infinity.size()),
                                   figure(entry.norm.value_or(NAN))};
    const Statistics found = entry.followed.value_or(Statistics{});
    const auto of_finite = [&](double value) { return figure(found.finite() > 0 ? value : NAN); };
    cells.insert(cells.end(),
                 {found.negative_infinity > 0 ? "-inf" : of_finite(found.min),
                  found.positive_infinity > 0 ? "inf" : of_finite(found.max), of_finite(found.mean),
                  of_finite(found.deviation), of_finite(found.norm())});
    const bool is_calm =
        entry.with_nan.empty() && entry.with_infinity.empty() && entry.growing.empty();
    table.add_row(cells, entry.fault ? Style::Red : is_calm ? Style::Plain : Style::Yellow);
  }
  table.print();
  print_findings(history);
}

}  // namespace

void define_history(Command& group) {
  Command& verb = group.add(
      "history", "Show each checkpoint of a run, and where growth, NaN or infinity begins");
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
