#pragma once

#include <tfkeep/dataset.h>

#include <vector>

#include "cli/command.h"
#include "formats/text/json/json_writer.h"

namespace tfkeep {
struct FeatureSchema;
}  // namespace tfkeep

namespace tfkeep::cli::records {

void define_count(Command& group);
void define_show(Command& group);
void define_schema(Command& group);
void define_stats(Command& group);
void define_verify(Command& group);
void define_convert(Command& group);
void define_repair(Command& group);
void define_index(Command& group);
void define_extract(Command& group);

inline constexpr const char* from_split_help =
    "Of a dataset with splits, the one to read; * is all";

/// The argument that names the files to read.
struct DatasetArgument {
  void define(Command& command);
  /// Prints the dataset's notes.
  [[nodiscard]] Dataset open() const;

  std::vector<Path> names;
  DatasetOptions options;
};

/// "float", or "float steps" for a feature list.
std::string kind_label(const FeatureSchema& feature);
/// Adds a feature's name, kind, presence and lengths to an open object.
void add_fields(formats::JsonWriter& json, const FeatureSchema& feature);

/// Prints a JSON object whose fields `fill` writes.
void print_json(const std::function<void(formats::JsonWriter&)>& fill);

}  // namespace tfkeep::cli::records
