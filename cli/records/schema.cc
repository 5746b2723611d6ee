#include <fmt/core.h>
#include <tfkeep/dataset_schema.h>
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/records/verbs.h"
#include "cli/table.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::records {
namespace {

struct SchemaArguments {
  DatasetArgument dataset;
  std::optional<std::uint64_t> limit;
  bool python = false;
  bool json = false;
};

std::string range_text(CountRange range) {
  if (range.empty()) return "0";
  return range.min == range.max ? with_separators(range.min)
                                : with_separators(range.min) + " to " + with_separators(range.max);
}

void print_table(const DatasetSchema& schema) {
  Table table(
      {{"feature", Table::Fit::Shorten}, {"kind"}, {"length"}, {"present in", Table::Fit::Right}});
  for (const FeatureSchema& feature : schema.features) {
    const std::string steps =
        feature.is_feature_list ? range_text(feature.steps) + " steps of " : "";
    table.add_row({feature.name, kind_label(feature), steps + range_text(feature.length),
                   feature.records == schema.records ? "all" : with_separators(feature.records)});
  }
  if (!schema.features.empty()) table.print();
  print(fmt::format(
      "{}, {}\n",
      counted(schema.records, schema.has_feature_lists() ? "SequenceExample" : "Example"),
      counted(schema.features.size(), "feature")));
}

Outcome run(const SchemaArguments& arguments) {
  if (arguments.python && arguments.json)
    throw Error(ErrorCode::InvalidArgument, "--python and --json were both given", "choose one");
  ProgressBar bar("reading");
  const DatasetSchema schema =
      infer_schema(arguments.dataset.open(), arguments.limit, bar.callback());
  if (arguments.python) {
    print(python_spec(schema));
  } else if (arguments.json) {
    print_json([&](formats::JsonWriter& json) {
      json.field("records", schema.records)
          .field("message", schema.has_feature_lists() ? "SequenceExample" : "Example");
      json.key("features").begin_array();
      for (const FeatureSchema& feature : schema.features) {
        add_fields(json.begin_object(), feature);
        json.end_object();
      }
      json.end_array();
    });
  } else {
    print_table(schema);
  }
  return Outcome::Success;
}

}  // namespace

void define_schema(Command& group) {
  Command& command =
      group.add("schema", "List the features, with their kinds, lengths and presence");
  auto& arguments = command.make_arguments<SchemaArguments>();
  arguments.dataset.define(command);
  command.option("-n,--limit", "N", &arguments.limit, "Look only at the first N records");
  command.flag("--python", arguments.python, "Print the parsing spec for tf.io");
  command.json_flag(arguments.json);
  command.example("records schema train.tfrecord --python > spec.py",
                  "Code that parses every record");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records
