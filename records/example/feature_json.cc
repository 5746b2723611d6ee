#include "records/example/feature_json.h"

#include <algorithm>
#include <cmath>

#include "records/example/json_tags.h"

namespace tfkeep::records {
namespace {

void write_list(formats::JsonWriter& json, const Column& column, std::size_t list, JsonForm form) {
  const std::size_t first = column.value_lists().start(list);
  const std::size_t end = column.value_lists().start(list + 1);
  if (first == end || (column.kind == FeatureKind::Float &&
                       !std::all_of(&column.floats[first], column.floats.data() + end,
                                    [](float value) { return std::isfinite(value); }))) {
    form = JsonForm::Tagged;
  }
  if (form == JsonForm::Tagged) json.begin_object().key(list_tags[static_cast<int>(column.kind)]);
  if (form != JsonForm::Scalar) json.begin_array();
  for (std::size_t at = first; at < end; ++at) {
    if (column.kind == FeatureKind::Int64) json.value(column.int64s[at]);
    if (column.kind == FeatureKind::Float) json.value(column.floats[at]);
    if (column.kind == FeatureKind::Bytes) json.bytes(column.bytes(at));
  }
  if (form != JsonForm::Scalar) json.end_array();
  if (form == JsonForm::Tagged) json.end_object();
}

}  // namespace

void write_feature_json(formats::JsonWriter& json, const Column& column, std::size_t row,
                        JsonForm form) {
  if (!column.is_feature_list) return write_list(json, column, row, form);
  const bool is_tagged = form == JsonForm::Tagged || column.kind == FeatureKind::None;
  if (is_tagged) json.begin_object().key(feature_list_tag);
  json.begin_array();
  for (std::size_t step = column.rows.start(row); step < column.rows.start(row + 1); ++step) {
    if (column.steps.has(step)) {
      write_list(json, column, step, form);
    } else {
      json.null();
    }
  }
  json.end_array();
  if (is_tagged) json.end_object();
}

}  // namespace tfkeep::records
