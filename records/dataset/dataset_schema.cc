#include <fmt/core.h>
#include <tfkeep/dataset_schema.h>

#include <algorithm>

#include "base/text.h"
#include "formats/text/json/json_writer.h"
#include "records/dataset/frame_buffer.h"
#include "records/example/schema_collector.h"
#include "storage/store.h"

namespace tfkeep {
using namespace records;

namespace {

/// The entries of one name among the context features or the feature lists.
template <class Visit>
void for_each_name(const DatasetSchema& schema, Visit visit) {
  for (auto first = schema.features.begin(); first != schema.features.end();) {
    const auto end = std::find_if(first, schema.features.end(), [&](const FeatureSchema& other) {
      return other.name != first->name || other.is_feature_list != first->is_feature_list;
    });
    visit(std::span(first, end));
    first = end;
  }
}

std::optional<FeatureSpec> spec_of(std::span<const FeatureSchema> kinds, std::uint64_t records) {
  const FeatureSchema& feature = kinds.back();
  const bool has_kindless = kinds.front().kind == FeatureKind::None;
  if (kinds.size() - (has_kindless ? 1 : 0) != 1) return std::nullopt;
  FeatureSpec spec{
      .name = feature.name, .kind = feature.kind, .is_feature_list = feature.is_feature_list};
  const bool is_everywhere = feature.records == records;
  const bool has_one_length = feature.length.min == feature.length.max && feature.length.min != 0;
  const bool has_kindless_steps = has_kindless && kinds.front().steps.max != 0;
  if (has_one_length && (feature.is_feature_list ? !has_kindless_steps : is_everywhere)) {
    if (feature.length.min != 1) spec.shape = {static_cast<std::int64_t>(feature.length.min)};
    spec.allow_missing = !is_everywhere;
  } else {
    spec.length = FeatureSpec::Length::Any;
  }
  return spec;
}

/// A JSON string is a Python string too.
std::string python_string(std::string_view text) {
  std::string out;
  formats::JsonWriter(out).value(text);
  return out;
}

std::string python_value(const FeatureSpec& spec) {
  constexpr std::string_view dtypes[] = {"", "tf.string", "tf.float32", "tf.int64"};
  const std::string_view dtype = dtypes[static_cast<int>(spec.kind)];
  if (spec.length == FeatureSpec::Length::Any) return fmt::format("tf.io.VarLenFeature({})", dtype);
  return fmt::format("tf.io.FixedLen{}Feature({}, {}{})", spec.is_feature_list ? "Sequence" : "",
                     spec.shape.to_string(), dtype,
                     spec.allow_missing ? ", allow_missing=True" : "");
}

}  // namespace

bool DatasetSchema::has_feature_lists() const noexcept {
  return std::ranges::any_of(features, &FeatureSchema::is_feature_list);
}

DatasetSchema infer_schema(const Dataset& dataset, std::optional<std::uint64_t> limit,
                           const Progress& progress) {
  SchemaCollector collector;
  if (!limit) {
    dataset.read_blocks(
        [&](const RecordBlock& block, std::size_t worker, std::size_t file) {
          collector.add(block, worker, dataset.files()[file]);
        },
        {}, progress);
  }
  for (std::size_t file = 0; limit > 0U && file < dataset.files().size(); ++file) {
    RecordReader reader = dataset.open(file);
    for (std::optional<RecordBlock> block; limit > 0U && (block = reader.next_block());) {
      const RecordBlock front = take_front(*block, *limit);
      collector.add(front, 0, reader.path());
      *limit -= front.count;
    }
  }
  return collector.schema();
}

ParseSpec spec_for(const DatasetSchema& schema) {
  ParseSpec specs;
  for_each_name(schema, [&](std::span<const FeatureSchema> kinds) {
    if (auto spec = spec_of(kinds, schema.records)) specs.push_back(std::move(*spec));
  });
  return specs;
}

ParseSpec table_spec_for(const DatasetSchema& schema) {
  ParseSpec specs;
  for_each_name(schema, [&](std::span<const FeatureSchema> kinds) {
    const FeatureSchema& feature = kinds.back();
    if (feature.kind == FeatureKind::None) return;
    std::optional<FeatureSpec> spec = spec_of(kinds, schema.records);
    if (!spec) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("feature {} has several kinds, so no column can hold it",
                              quote(feature.name)),
                  "name the features to read");
    }
    if (feature.is_scalar() && spec->length == FeatureSpec::Length::Any) {
      spec->length = FeatureSpec::Length::Fixed;
      spec->allow_missing = true;
    }
    spec->is_text = feature.kind == FeatureKind::Bytes && feature.is_text;
    specs.push_back(std::move(*spec));
  });
  return specs;
}

std::string python_spec(const DatasetSchema& schema) {
  std::string entries[2];
  for_each_name(schema, [&](std::span<const FeatureSchema> kinds) {
    const std::optional<FeatureSpec> spec = spec_of(kinds, schema.records);
    const std::string name = python_string(kinds[0].name);
    entries[kinds[0].is_feature_list ? 1 : 0] +=
        spec ? fmt::format("    {}: {},\n", name, python_value(*spec))
             : fmt::format("    # {} does not have one kind, so no spec fits it.\n", name);
  });
  if (!schema.has_feature_lists()) {
    return fmt::format(
        "import tensorflow as tf\n\nfeatures = {{\n{}}}\n\n\ndef parse(record):\n"
        "    return tf.io.parse_single_example(record, features)\n",
        entries[0]);
  }
  return fmt::format(
      "import tensorflow as tf\n\ncontext_features = {{\n{}}}\nsequence_features = {{\n{}}}\n\n\n"
      "def parse(record):\n"
      "    return tf.io.parse_single_sequence_example(record, context_features, "
      "sequence_features)\n",
      entries[0], entries[1]);
}

RecordFileSummary summarize_record_file(const Path& path) {
  RecordReader reader(path);
  const std::optional<RecordBlock> block = reader.next_block();
  RecordFileSummary summary{.compression = reader.compression(), .records = reader.count()};
  const std::uint64_t size = storage::status_of(path).size;
  if (!block) return {summary.compression, 0, true, DatasetSchema{}};
  try {
    SchemaCollector collector;
    collector.add(*block, 0, path);
    summary.schema = collector.schema();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a payload may be any bytes
  }
  const double share = static_cast<double>(block->file_offset) / static_cast<double>(size);
  summary.is_exact = !reader.next_block();
  if (!summary.is_exact) {
    summary.records = std::max(
        reader.count(), static_cast<std::uint64_t>(static_cast<double>(summary.records) / share));
  }
  return summary;
}

}  // namespace tfkeep
