#include <fmt/core.h>
#include <tfkeep/inspect_records.h>
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/records/verbs.h"
#include "cli/table.h"
#include "cli/values.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::records {
namespace {

struct StatsArguments {
  DatasetArgument dataset;
  std::uint64_t top = 3;
  bool json = false;
};

/// The least, the mean and the greatest.
std::vector<std::string> range_of(const FeatureStats& feature) {
  const Statistics& numbers = feature.numbers;
  if (numbers.finite() == 0) return {"", "", ""};
  const auto brief = [](double value) { return fmt::format("{:.6g}", value); };
  if (feature.schema.kind == FeatureKind::Float)
    return {brief(numbers.min), brief(numbers.mean), brief(numbers.max)};
  return {std::to_string(feature.least_int64), brief(numbers.mean),
          std::to_string(feature.greatest_int64)};
}

std::string remarks_on(const FeatureStats& feature) {
  std::string text;
  const auto add = [&](const std::string& remark) { text += (text.empty() ? "" : ", ") + remark; };
  if (feature.numbers.nan != 0) add(with_separators(feature.numbers.nan) + " NaN");
  if (feature.numbers.infinite() != 0)
    add(with_separators(feature.numbers.infinite()) + " infinite");
  for (const auto& [value, count] : feature.top) {
    if (!feature.schema.is_text || (count == 1 && feature.top.size() < feature.distinct)) break;
    add(fmt::format("{} ({}{})",
                    feature.schema.kind == FeatureKind::Bytes ? '"' + value + '"' : value,
                    with_separators(count), feature.distinct ? "" : "+"));
  }
  return text;
}

void print_table(const DatasetStats& stats) {
  using Fit = Table::Fit;
  Table table({{"feature"},
               {"kind"},
               {"missing", Fit::Right},
               {"min", Fit::Right},
               {"mean", Fit::Right},
               {"max", Fit::Right},
               {"histogram"},
               {"distinct", Fit::Right},
               {"most common", Fit::Shorten}});
  for (const FeatureStats& feature : stats.features) {
    const std::vector<std::string> range = range_of(feature);
    const bool is_counted = feature.schema.kind != FeatureKind::Float && feature.schema.values != 0;
    table.add_row({feature.schema.name, kind_label(feature.schema),
                   with_separators(stats.records - feature.schema.records), range[0], range[1],
                   range[2], bars_of(feature.histogram),
                   feature.distinct ? with_separators(*feature.distinct)
                   : is_counted     ? "many"
                                    : "",
                   remarks_on(feature)});
  }
  if (!stats.features.empty()) table.print();
  print(counted(stats.records, "record") + "\n");
}

void add_stats(formats::JsonWriter& json, const FeatureStats& feature) {
  const Statistics& numbers = feature.numbers;
  const bool is_float = feature.schema.kind == FeatureKind::Float;
  if (is_float) json.field("nan", numbers.nan).field("infinite", numbers.infinite());
  if (numbers.finite() != 0) {
    if (is_float)
      json.field("min", static_cast<float>(numbers.min))
          .field("max", static_cast<float>(numbers.max));
    if (!is_float) json.field("min", feature.least_int64).field("max", feature.greatest_int64);
    json.field("mean", numbers.mean)
        .field("deviation", numbers.deviation)
        .field("zeros", numbers.zero);
    json.key("histogram")
        .begin_object()
        .key("edges")
        .array(feature.histogram.edges)
        .key("counts")
        .begin_array();
    for (const double count : feature.histogram.counts)
      json.value(static_cast<std::uint64_t>(count));
    json.end_array().end_object();
  }
  if (is_float) return;
  feature.distinct ? json.field("distinct", *feature.distinct) : json.key("distinct").null();
  json.key("top").begin_array();
  for (const auto& [value, count] : feature.top) {
    json.begin_object().key("value");
    (feature.schema.kind == FeatureKind::Int64 ? json.raw(value) : json.bytes(value))
        .field("count", count)
        .end_object();
  }
  json.end_array();
}

Outcome run(const StatsArguments& arguments) {
  ProgressBar bar("reading");
  const DatasetStats stats = dataset_stats(
      arguments.dataset.open(), {.top_values = arguments.top, .progress = bar.callback()});
  if (!arguments.json) {
    print_table(stats);
    return Outcome::Success;
  }
  print_json([&](formats::JsonWriter& json) {
    json.field("records", stats.records).key("features").begin_array();
    for (const FeatureStats& feature : stats.features) {
      add_fields(json.begin_object(), feature.schema);
      add_stats(json.field("missing", stats.records - feature.schema.records), feature);
      json.end_object();
    }
    json.end_array();
  });
  return Outcome::Success;
}

}  // namespace

void define_stats(Command& group) {
  Command& command =
      group.add("stats", "Missing values, ranges, histograms and the most common values");
  auto& arguments = command.make_arguments<StatsArguments>();
  arguments.dataset.define(command);
  command.option("--top", "N", &arguments.top, "How many of the most common values (default 3)");
  command.json_flag(arguments.json);
  command.example("records stats train.tfrecord", "Check a dataset before training on it");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records
