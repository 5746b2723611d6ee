#include <tfkeep/dataset_schema.h>

#include "cli/groups.h"
#include "cli/output.h"
#include "cli/records/verbs.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep::cli {

void define_records(Command& program) {
  Command& group = program.add("records", "Convert and read TFRecord datasets");
  for (const auto define :
       {records::define_count, records::define_show, records::define_schema, records::define_stats,
        records::define_verify, records::define_convert, records::define_repair,
        records::define_index, records::define_extract}) {
    define(group);
  }
}

namespace records {

void DatasetArgument::define(Command& command) {
  command.paths("files", names,
                "Files, folders, patterns or shard sets such as train@4; - is stdin",
                Command::FilePatterns::Keep);
  command.option("--from-split", "NAME", &options.split, from_split_help);
}

Dataset DatasetArgument::open() const {
  Dataset dataset(names, options);
  for (const std::string& line : dataset.notices()) note(line);
  return dataset;
}

std::string kind_label(const FeatureSchema& feature) {
  return std::string(kind_name(feature.kind)) + (feature.is_feature_list ? " steps" : "");
}

void add_fields(formats::JsonWriter& json, const FeatureSchema& feature) {
  json.field("name", feature.name)
      .field("kind", kind_name(feature.kind))
      .field("feature_list", feature.is_feature_list);
  json.field("records", feature.records).field("values", feature.values);
  if (!feature.length.empty())
    json.field("min_length", feature.length.min).field("max_length", feature.length.max);
  if (!feature.steps.empty())
    json.field("min_steps", feature.steps.min).field("max_steps", feature.steps.max);
  if (feature.kind == FeatureKind::Bytes) json.field("text", feature.is_text);
}

void print_json(const std::function<void(formats::JsonWriter&)>& fill) {
  std::string out;
  formats::JsonWriter json(out);
  fill(json.begin_object());
  json.end_object().end_line();
  print(out);
}

}  // namespace records
}  // namespace tfkeep::cli
