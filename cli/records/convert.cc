#include <fmt/core.h>
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/records/convert_options.h"
#include "cli/records/verbs.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli::records {
namespace {

struct ConvertVerbArguments {
  std::vector<Path> inputs;
  Path output;
  ConvertArguments convert;
  bool json = false;
};

void add_report(formats::JsonWriter& json, const ConvertRecordsReport& report) {
  json.field("records", report.records)
      .field("blank_rows", report.blank_rows)
      .field("skipped_rows", report.skipped_rows);
  json.key("files").begin_array();
  for (const ConvertRecordsReport::File& file : report.files) {
    json.begin_object()
        .field("path", file.path.string())
        .field("records", file.records)
        .field("bytes", file.bytes)
        .end_object();
  }
  json.end_array().key("columns").begin_array();
  for (const ConvertRecordsReport::Column& column : report.columns) {
    json.begin_object()
        .field("name", column.name)
        .field("kind", kind_name(column.kind))
        .field("feature_list", column.is_feature_list);
    json.field("missing", column.missing).field("rounded", column.rounded).end_object();
  }
  json.end_array().key("notices").array(report.notices);
  if (!report.label_map.empty()) json.field("label_map", report.label_map.string());
}

/// Shows the first `most` items, and says how many more there are.
template <class Item, class Describe>
void note_some(const std::vector<Item>& items, std::size_t most, std::string_view noun,
               Describe describe) {
  for (const Item& item : std::span(items).first(std::min(items.size(), most)))
    note(describe(item));
  if (items.size() > most)
    note(fmt::format("  and {}, which --json lists", counted(items.size() - most, noun)));
}

void note_summary(const ConvertRecordsReport& report) {
  note_some(report.files, 10, "more file", [](const ConvertRecordsReport::File& file) {
    return fmt::format("wrote {} to {} ({})", counted(file.records, "record"),
                       file.path == "-" ? "stdout" : file.path.string(), byte_size(file.bytes));
  });
  if (report.files.size() > 1) note(fmt::format("{} in all", counted(report.records, "record")));
  if (!report.label_map.empty()) note("wrote the label map to " + report.label_map.string());
  std::size_t width = 0;
  for (const auto& column : report.columns)
    width = std::max(width, std::min<std::size_t>(column.name.size(), 40));
  note_some(report.columns, 60, "more column", [&](const ConvertRecordsReport::Column& column) {
    std::string line = fmt::format("  {:{}}  {}", column.name, width, kind_name(column.kind));
    if (column.is_feature_list) line += " steps";
    if (column.missing != 0) line += fmt::format(", {} missing", with_separators(column.missing));
    if (column.rounded != 0) line += fmt::format(", {} rounded", with_separators(column.rounded));
    return line;
  });
}

Outcome run(const ConvertVerbArguments& arguments) {
  if (arguments.json && arguments.output == "-")
    throw Error(ErrorCode::InvalidArgument, "the output and --json cannot share stdout",
                "name a file with -o");
  ProgressBar bar("converting");
  ConvertRecordsOptions options = arguments.convert.options();
  options.progress = bar.callback();
  const ConvertRecordsReport report = convert_records(arguments.inputs, arguments.output, options);
  if (arguments.json) {
    print_json([&](formats::JsonWriter& json) { add_report(json, report); });
  } else {
    note_summary(report);
  }
  for (const std::string& line : report.notices) note("note: " + line);
  return Outcome::Success;
}

}  // namespace

void define_convert(Command& group) {
  Command& command =
      group.add("convert", "Make TFRecords of tables, images or arrays; reshard them; or go back");
  auto& arguments = command.make_arguments<ConvertVerbArguments>();
  command.paths(
      "inputs", arguments.inputs,
      "CSV, JSON, Parquet, npy, npz, IDX or TFRecord files, or folders of images; - is stdin",
      Command::FilePatterns::Keep);
  command.output_options(
      arguments.output, arguments.convert.direct.write.replace,
      "TFRecord, unless it ends in .jsonl, .json, .csv or .parquet; .gz compresses");
  arguments.convert.define(command);
  command.json_flag(arguments.json);
  command.example("records convert table.csv -o table.tfrecord", "Types are inferred");
  command.example("records convert photos -o photos.tfrecord --shuffle --shards 16",
                  "A class for each subfolder");
  command.example("records convert table.parquet -o data.tfrecord --split train=0.9,test=0.1",
                  "Gives data-train.tfrecord and data-test.tfrecord");
  command.example("records convert train@64 -o - --format jsonl --take 100", "And back");
  command.on_run([&arguments] { return run(arguments); });
}

}  // namespace tfkeep::cli::records
